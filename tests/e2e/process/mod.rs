//! Host faults: broken output streams, hangs, clock steps and API load.

mod api_load;
mod clock_steps;
mod health;
mod output_streams;
