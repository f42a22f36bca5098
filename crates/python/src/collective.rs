//! The tracker, and the workers that it introduces.

use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tensorwood::collective::{self, Invitation, Job, Operation, Order};

use crate::call;

/// The tracker of one job, which it ends if it is dropped first.
#[pyclass(frozen, module = "tensorwood._native")]
pub struct Tracker(collective::Tracker);

#[pymethods]
impl Tracker {
    #[new]
    fn new(
        py: Python<'_>,
        workers: usize,
        address: (Option<String>, u16),
        by_task: bool,
        tasks: Vec<String>,
        seconds: u32,
    ) -> PyResult<Self> {
        let order = if by_task { Order::Task } else { Order::Host };
        let job =
            Job { tasks, ..Job::from_arguments(workers, address.0, address.1, order, seconds) };
        call::long(py, || collective::Tracker::start(job).map(Self))
    }

    /// Its host, its port and the job's token.
    fn invitation(&self) -> (String, u16, String) {
        let Invitation { host, port, token, .. } = self.0.invitation();
        (host, port, token)
    }

    fn failure(&self) -> Option<&str> {
        self.0.failure()
    }

    fn abort(&self, reason: &str) {
        self.0.abort(reason);
    }

    fn wait(&self, py: Python<'_>, seconds: Option<u64>) -> PyResult<()> {
        call::long(py, || self.0.wait(seconds.map(Duration::from_secs)))
    }
}

/// The job that this thread is in, or the lack of one.
#[pyclass(frozen, module = "tensorwood._native")]
pub struct Group(collective::Group);

#[pymethods]
impl Group {
    #[new]
    fn current() -> Self {
        Self(collective::Group::current())
    }

    #[staticmethod]
    fn enter(py: Python<'_>, arguments: Vec<(String, String)>) -> PyResult<()> {
        call::long(py, || {
            Invitation::from_arguments(arguments)?.iter().try_for_each(collective::Group::enter)
        })
    }

    #[staticmethod]
    fn exit(py: Python<'_>) {
        py.detach(collective::Group::exit);
    }

    #[staticmethod]
    fn machine_name(py: Python<'_>) -> PyResult<String> {
        call::brief(py, collective::machine_name)
    }

    #[getter]
    fn rank(&self) -> usize {
        self.0.rank()
    }

    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    #[getter]
    fn has_joined(&self) -> bool {
        self.0.has_joined()
    }

    #[getter]
    fn bytes_sent(&self) -> u64 {
        self.0.bytes_sent()
    }

    fn print(&self, py: Python<'_>, text: &str) -> bool {
        py.detach(|| self.0.print(text))
    }

    fn abort(&self, py: Python<'_>, reason: &str) {
        py.detach(|| self.0.abort(reason));
    }

    fn gather<'py>(&self, py: Python<'py>, bytes: &[u8]) -> PyResult<Vec<Bound<'py, PyBytes>>> {
        let all = call::long(py, || self.0.gather(bytes))?;
        Ok(all.iter().map(|bytes| PyBytes::new(py, bytes)).collect())
    }

    fn reduce<'py>(
        &self,
        py: Python<'py>,
        bytes: &[u8],
        data_type: i32,
        operator: i32,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let mut bytes = bytes.to_vec();
        call::long(py, || Operation::new(data_type, operator)?.apply(&self.0, &mut bytes))?;
        Ok(PyBytes::new(py, &bytes))
    }
}
