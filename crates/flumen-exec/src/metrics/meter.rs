//! The meter of a run, which keeps the metrics of every attempt.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use flumen_graph::Flow;

use super::attempt::AttemptMetrics;
use super::endpoints::FlowEndpoints;
use super::report::{Metrics, Progress};
use crate::counters::lock;

/// Measures the flows of a run. Any thread may read a clone of it, during the run and after.
#[derive(Clone)]
pub struct Meter {
    started: SystemTime,
    /// The attempts at each flow, by its name. Flows that ran together share an attempt.
    attempts: Arc<Mutex<HashMap<String, Vec<Arc<AttemptMetrics>>>>>,
}

impl Meter {
    /// A meter whose clock starts now.
    pub fn start() -> Self {
        Self {
            started: SystemTime::now(),
            attempts: Arc::default(),
        }
    }

    /// Starts measuring an attempt at these flows.
    pub fn start_attempt(&self, flows: &[&Flow]) -> Arc<AttemptMetrics> {
        let attempt = Arc::new(AttemptMetrics::start());
        let mut attempts = lock(&self.attempts);
        for flow in flows {
            let of_flow = attempts.entry(flow.name().into()).or_default();
            of_flow.push(Arc::clone(&attempt));
        }
        attempt
    }

    /// The attempts at a flow that got as far as a job.
    fn attempts_with_jobs(&self, flow: &Flow) -> Vec<Arc<AttemptMetrics>> {
        let attempts = lock(&self.attempts).get(flow.name()).cloned();
        let mut attempts = attempts.unwrap_or_default();
        attempts.retain(|attempt| attempt.has_jobs());
        attempts
    }

    /// How far a flow has got, once it has a job.
    pub fn progress(&self, flow: &Flow) -> Option<Progress> {
        let latest = self.attempts_with_jobs(flow).pop()?;
        Some(latest.progress(&FlowEndpoints::of(flow)))
    }

    /// What a flow has done, even if it then failed.
    pub fn metrics(&self, flow: &Flow) -> Metrics {
        let attempts = self.attempts_with_jobs(flow);
        match attempts.split_last() {
            Some((latest, earlier)) => Metrics {
                stages: latest.stages(&FlowEndpoints::of(flow), self.started),
                restarts: earlier.len(),
            },
            None => Metrics::default(),
        }
    }
}
