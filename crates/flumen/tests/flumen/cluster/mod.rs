//! Flows on a cluster of separate processes.

#![cfg(feature = "cluster")]

mod balance;
mod ballista;
mod faults;
mod hosts;
mod nodes;
mod plans;
mod sales;
mod standing;
mod strangers;
