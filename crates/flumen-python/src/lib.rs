//! The native part of the Python package `flumen`, whose source is in `python/flumen`.
//!
//! This layer only converts. A step is decoded as in a pipeline file, and everything runs in the
//! library. `python/flumen/_flumen.pyi` declares what Python sees of it.

mod cascade;
mod engine;
mod error;
mod pipe;
mod program;
mod rows;
mod values;
mod waiting;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
fn _flumen(module: &Bound<'_, PyModule>) -> PyResult<()> {
    // Every panic is caught and reported as an error, so Rust's own message would only be noise.
    std::panic::set_hook(Box::new(|_| {}));
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<cascade::NativeCascade>()?;
    module.add_class::<engine::NativeEngine>()?;
    module.add_class::<pipe::NativeFunction>()?;
    module.add_class::<pipe::NativePipe>()?;
    module.add_class::<rows::NativeRows>()?;
    module.add_function(wrap_pyfunction!(program::main, module)?)?;
    module.add_function(wrap_pyfunction!(program::set_program, module)?)
}
