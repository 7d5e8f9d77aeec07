//! Makes librdkafka accept an intermediate or leaf certificate as a trust anchor. It does not
//! expose OpenSSL's `X509_V_FLAG_PARTIAL_CHAIN`, only a callback for each certificate.

use std::cell::Cell;
use std::ffi::c_int;

const X509_V_OK: c_int = 0;
/// UNABLE_TO_GET_ISSUER_CERT, SELF_SIGNED_CERT_IN_CHAIN, UNABLE_TO_GET_ISSUER_CERT_LOCALLY and
/// UNABLE_TO_VERIFY_LEAF_SIGNATURE: the chain does not end in a trusted root.
const UNTRUSTED_ROOT_ERRORS: [c_int; 4] = [2, 19, 20, 21];

thread_local! {
    /// The deferred error of the chain being verified. One thread verifies a whole chain.
    static DEFERRED_ERROR: Cell<c_int> = const { Cell::new(X509_V_OK) };
}

/// Returns the error for the certificate at `depth`, given OpenSSL's `error` for it.
///
/// OpenSSL reports an untrusted root first. It then verifies each signature from the top of the
/// chain down, and reports each certificate, the leaf last. The first error is therefore deferred
/// until the leaf, and cancelled by any trust anchor in the chain. Other errors are never
/// cancelled.
pub(super) fn verify_certificate(error: c_int, depth: c_int, is_trust_anchor: bool) -> c_int {
    if UNTRUSTED_ROOT_ERRORS.contains(&error) {
        DEFERRED_ERROR.set(error);
    } else if error != X509_V_OK {
        return error;
    }
    if is_trust_anchor {
        DEFERRED_ERROR.set(X509_V_OK);
    }
    if depth == 0 {
        DEFERRED_ERROR.get()
    } else {
        X509_V_OK
    }
}
