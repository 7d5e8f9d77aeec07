/// jemalloc also replaces `malloc` for librdkafka, which allocates per partition per response and
/// frees on another thread. glibc's allocator spends a quarter of a poll on that, and retains one
/// arena per thread.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// `narenas:1` lets each step of a poll reuse the previous step's pages. `dirty_decay_ms` retains
/// them until the next poll.
#[allow(unsafe_code, reason = "jemalloc looks its options up under this name")]
#[unsafe(export_name = "malloc_conf")]
static ALLOCATOR_OPTIONS: &[u8; 47] = b"narenas:1,dirty_decay_ms:30000,tcache_max:1024\0";

fn main() -> std::process::ExitCode {
    kfresh::cli::main()
}
