//! The taps, as their callers meet them.

mod addresses;
mod conformance;
mod faults;
mod faulty;
mod ftp;
mod hashing;
mod local;
#[path = "../../examples/own_tap/memory.rs"]
mod memory;
mod place;
mod publishing;
mod s3;
mod servers;
mod web;
