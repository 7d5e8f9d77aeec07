// Formats numbers, durations, times and labels for display.
// It avoids `Intl`, whose first use in a tab takes longer than the rest of the script's start-up.

/** @param {number} seconds */
export function formatDuration(seconds) {
  if (seconds > 0 && seconds < 9.95) return `${Math.max(Math.round(seconds * 10), 1) / 10}s`;
  const whole = Math.round(seconds);
  const parts = [Math.floor(whole / 86400), Math.floor(whole / 3600) % 24, Math.floor(whole / 60) % 60, whole % 60];
  const first = parts.findIndex((part) => part > 0);
  const shown = parts.flatMap((part, unit) => (part > 0 && unit <= first + 1 ? [`${part}${"dhms".charAt(unit)}`] : []));
  return shown.join(" ") || "0s";
}

/** @param {number} number */
export function formatNumber(number) {
  return String(Math.round(number)).replace(/\B(?=(\d{3})+$)/g, ",");
}

/**
 * Formats a `number` below 10 with two significant digits, and any other as an integer.
 * @param {number} number
 */
function formatApproximately(number) {
  return number < 10 ? String(Number(number.toPrecision(2))) : formatNumber(number);
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function formatCount(number, noun) {
  return `${formatNumber(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {number} perSecond */
export function formatRate(perSecond) {
  return `${formatApproximately(perSecond)}/s`;
}

/** @param {number} share */
export function formatPercent(share) {
  // Rounding must not turn an incomplete ratio into 100%.
  if (share > 0.99 && share < 1) return `${Math.floor(share * 1e5 + 1e-6) / 1000}%`;
  return `${formatApproximately(share * 100)}%`;
}

const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

/**
 * Formats the local date and time, with the offset from UTC.
 * @param {number} at Seconds since the epoch.
 */
export function formatTime(at) {
  const date = new Date(at * 1000);
  const padDigits = (/** @type {number} */ number) => String(number).padStart(2, "0");
  const time = [date.getHours(), date.getMinutes(), date.getSeconds()].map(padDigits).join(":");
  const offset = -Math.round(date.getTimezoneOffset());
  const [hours, minutes] = [Math.floor(Math.abs(offset) / 60), Math.abs(offset) % 60];
  const zone = `GMT${offset > 0 ? "+" : "-"}${hours}${minutes ? `:${padDigits(minutes)}` : ""}`;
  return `${MONTHS[date.getMonth()]} ${date.getDate()}, ${time} ${offset ? zone : "UTC"}`;
}

/**
 * `stuck_record` becomes `Stuck record`.
 * @param {string} code
 */
export function formatLabel(code) {
  return code.charAt(0).toUpperCase() + code.slice(1).replaceAll("_", " ");
}

/**
 * @param {string} cause
 * @param {boolean} isProvisional
 */
export function formatCause(cause, isProvisional = false) {
  if (cause === "unknown") return "Cause unknown";
  return formatLabel(cause) + (isProvisional ? " (provisional)" : "");
}
