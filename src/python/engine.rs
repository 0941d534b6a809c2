//! The engine that Python keeps between calls, and a video that is being read with it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread;

use crossbeam_channel::RecvTimeoutError;
use numpy::{PyArrayDyn, PyReadonlyArray4, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::TICK;
use super::arrays::{Fields, Frames, float};
use super::errors::{self, UsageError};
use super::fork::{self, Decoding, Unforked};
use crate::cli::keywords;
use crate::flow::{Cancel, FieldKind, Method, Size};
use crate::input::within_limits;
use crate::sync::lock;
use crate::text::shown;
use crate::{Engines, Resources, VideoFlow};

/// Open devices. They are of no more use once `cancel` was used.
struct Open {
    engines: Arc<Engines>,
    cancel: Cancel,
}

/// Opens its devices when they are first needed, so that it can be made before a fork.
#[pyclass(frozen, module = "denseflow._native")]
pub struct Engine {
    method: Method,
    resources: Resources,
    open: Unforked<Mutex<Option<Arc<Open>>>>,
}

impl Engine {
    fn open(&self, py: Python<'_>) -> PyResult<Arc<Open>> {
        let (open, is_new) = py.detach(|| {
            let mut slot = lock(self.open.get()?);
            if let Some(open) = &*slot {
                return Ok((open.clone(), false));
            }
            fork::check_gpu(&self.resources.device)?;
            let cancel = Cancel::default();
            let engines = Arc::new(Engines::open(self.method, &self.resources, &cancel)?);
            PyResult::Ok((slot.insert(Arc::new(Open { engines, cancel })).clone(), true))
        })?;
        if is_new {
            open.engines.notices().iter().try_for_each(|text| errors::warn(py, text))?;
        }
        Ok(open)
    }

    /// Does `work` on another thread, and asks it to stop if a signal handler raises.
    fn wait_for<T: Send>(
        &self,
        py: Python<'_>,
        open: &Arc<Open>,
        work: impl FnOnce(&Cancel) -> PyResult<T> + Send,
    ) -> PyResult<T> {
        let stop = &Cancel::default();
        py.detach(|| {
            thread::scope(|scope| {
                let (working, ended) = crossbeam_channel::bounded::<()>(0);
                let worker = scope.spawn(move || {
                    let _working = working;
                    work(stop)
                });
                while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                    if let Err(raised) = Python::attach(|py| py.check_signals()) {
                        stop.cancel();
                        self.abandon(open)?;
                        return Err(raised);
                    }
                }
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })
    }

    /// Stops the engines in the middle of a pair, unless another call or video is using them.
    fn abandon(&self, open: &Arc<Open>) -> PyResult<()> {
        let mut slot = lock(self.open.get()?);
        let is_kept = slot.as_ref().is_some_and(|kept| Arc::ptr_eq(kept, open));
        if Arc::strong_count(open) == 1 + usize::from(is_kept) {
            open.cancel.cancel();
            slot.take_if(|_| is_kept);
        }
        Ok(())
    }
}

#[pymethods]
impl Engine {
    #[new]
    fn new(arguments: Vec<OsString>) -> PyResult<Self> {
        let (method, resources) = keywords::engine(arguments)?;
        method.params.validate().map_err(|error| UsageError::new_err(error.to_string()))?;
        Ok(Self { method, resources, open: Unforked::new(Mutex::default()) })
    }

    fn device(&self, py: Python<'_>) -> PyResult<String> {
        Ok(self.open(py)?.engines.device().into())
    }

    /// `frames` is contiguous, with one or three channels.
    fn flow<'py>(
        &self,
        frames: PyReadonlyArray4<'py, u8>,
    ) -> PyResult<Bound<'py, PyArrayDyn<f32>>> {
        let (py, shape) = (frames.py(), frames.shape());
        let (count, size) = (shape[0], Size::new(shape[2], shape[1]));
        if count < 2 || !within_limits(size) {
            return Err(UsageError::new_err(format!(
                "expected at least 2 frames of 1x1 to 8192x8192 pixels, got {count} of {size}"
            )));
        }
        let frames = Frames { bytes: frames.as_slice()?, count, size };
        let open = self.open(py)?;
        let compute = |stop: &Cancel| Fields::compute(&open.engines, &frames, stop);
        Ok(self.wait_for(py, &open, compute)?.into_array(py))
    }
}

/// Gives each field of a video as an array of 1×H×W×2.
#[pyclass(frozen, module = "denseflow._native")]
pub struct Video {
    path: PathBuf,
    engine: Py<Engine>,
    reading: Unforked<(Mutex<VideoFlow>, Arc<Open>)>,
}

#[pymethods]
impl Video {
    #[new]
    fn new(
        py: Python<'_>,
        engine: Py<Engine>,
        path: PathBuf,
        arguments: Vec<OsString>,
    ) -> PyResult<Self> {
        let sampling = keywords::sampling(arguments)?;
        let open = engine.get().open(py)?;
        let (engines, _decoding) = (open.engines.clone(), Decoding::begin()?);
        let fields = py.detach(|| VideoFlow::open(&path, &sampling, FieldKind::Float, engines))?;
        Ok(Self { path, engine, reading: Unforked::new((Mutex::new(fields), open)) })
    }

    /// The next field, or `None` after the last.
    fn read<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyArrayDyn<f32>>>> {
        let ((video, open), _decoding) = (self.reading.get()?, Decoding::begin()?);
        let next = |_: &Cancel| {
            let Some(flow) = lock(video).next().transpose()?.map(float) else {
                return Ok(None);
            };
            let mut fields = Fields::with_room(flow.size(), 1)?;
            fields.push(&flow);
            Ok(Some(fields))
        };
        // A field that was computed ahead is not worth a thread.
        let fields = match py.detach(|| lock(video).size_hint()) {
            (0, _) => self.engine.get().wait_for(py, open, next)?,
            _ => py.detach(|| next(&open.cancel))?,
        };
        if fields.is_none()
            && let Some(text) = py.detach(|| lock(video).warning().map(String::from))
        {
            errors::warn(py, &format!("{}: {text}", shown(&self.path)))?;
        }
        Ok(fields.map(|fields| fields.into_array(py)))
    }
}
