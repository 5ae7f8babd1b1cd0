//! The crate's only `unsafe` code, behind safe functions.
#![allow(unsafe_code)]

use std::hint::black_box;
use std::mem::transmute;
use std::ptr::null_mut;

use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple, PyType};

/// `cls.__new__(cls)`, without the cost of a call.
pub fn allocate<'py>(class: &Bound<'py, PyType>) -> PyResult<Bound<'py, PyAny>> {
    let py = class.py();
    let class = class.as_type_ptr();
    // SAFETY: `class` is a live type, and its `Py_tp_new` slot is null or a `newfunc`.
    let new: Option<ffi::newfunc> =
        unsafe { transmute(ffi::PyType_GetSlot(class, ffi::Py_tp_new)) };
    let new = new.ok_or_else(|| PyTypeError::new_err("the class cannot be instantiated"))?;
    // SAFETY: a `newfunc` takes its type, a tuple and null, and returns a new reference or null.
    unsafe { Bound::from_owned_ptr_or_err(py, new(class, PyTuple::empty(py).as_ptr(), null_mut())) }
}

/// `object.__setattr__(target, name, value)`, which passes over a `__setattr__` written in Python.
pub fn set_attribute(
    target: &Bound<PyAny>,
    name: &Bound<PyString>,
    value: &Bound<PyAny>,
) -> PyResult<()> {
    // SAFETY: all three are live objects, and the function borrows them.
    match unsafe { ffi::PyObject_GenericSetAttr(target.as_ptr(), name.as_ptr(), value.as_ptr()) } {
        0 => Ok(()),
        _ => Err(PyErr::fetch(target.py())),
    }
}

/// Builds many objects as Python 3.12 and later do by themselves: with one collection after them,
/// not one for every 700, which took two thirds of a large read's time.
///
/// `build` must run no Python code. Then no thread can see the collector's setting change.
pub fn in_one_go<T>(_: Python<'_>, build: impl FnOnce() -> T) -> T {
    struct Resume;

    impl Drop for Resume {
        fn drop(&mut self) {
            // SAFETY: the GIL is held until the enclosing function returns.
            unsafe { ffi::PyGC_Enable() };
        }
    }
    // SAFETY: the GIL is held.
    let _resume = (unsafe { ffi::PyGC_Disable() } != 0).then(|| Resume);
    build()
}

/// When Python ends, it unwinds each daemon thread that next wants the GIL, and Rust aborts where
/// that meets its frames. Like Python 3.14, this lets such a thread sleep instead.
struct SleepOnUnwind;

impl Drop for SleepOnUnwind {
    fn drop(&mut self) {
        loop {
            std::thread::park();
        }
    }
}

/// `function(*arguments)`. This is the one safe way for Rust to run code that is written in Python.
pub fn call<'py>(
    function: &Bound<'py, PyAny>,
    arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error: Into<PyErr>>,
) -> PyResult<Bound<'py, PyAny>> {
    type Call =
        unsafe extern "C-unwind" fn(*mut ffi::PyObject, *mut ffi::PyObject) -> *mut ffi::PyObject;
    let arguments = arguments.into_pyobject(function.py()).map_err(Into::into)?;
    // SAFETY: this is the function's signature. `black_box` hides PyO3's claim that it never unwinds.
    let call: Call = unsafe { transmute(black_box(ffi::PyObject_CallObject as *const ())) };
    let guard = SleepOnUnwind;
    // SAFETY: both objects are live, and the second is a tuple.
    let result = unsafe { call(function.as_ptr(), arguments.as_ptr()) };
    std::mem::forget(guard);
    // SAFETY: the result is a new reference or null.
    unsafe { Bound::from_owned_ptr_or_err(function.py(), result) }
}

/// Counts the large blocks that are in use, so that [`super::memory`] knows when to look.
#[cfg(target_os = "linux")]
pub mod allocator {
    use std::alloc::{GlobalAlloc, Layout};
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use mimalloc::MiMalloc;

    const LARGE_BYTES: usize = 4 << 10;

    /// The bytes of all large blocks so far. Both wrap around.
    pub static ALLOCATED: AtomicUsize = AtomicUsize::new(0);
    pub static FREED: AtomicUsize = AtomicUsize::new(0);

    /// mimalloc keeps freed pages for the next batch, whichever thread freed them.
    #[global_allocator]
    static ALLOCATOR: Counting = Counting;

    struct Counting;

    #[inline(always)]
    fn count(total: &AtomicUsize, bytes: usize) {
        if bytes >= LARGE_BYTES {
            total.fetch_add(bytes, Relaxed);
        }
    }

    // SAFETY: every call goes to mimalloc as it is, under the caller's promises.
    #[allow(unsafe_op_in_unsafe_fn)]
    unsafe impl GlobalAlloc for Counting {
        #[inline]
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            count(&ALLOCATED, layout.size());
            MiMalloc.alloc(layout)
        }

        #[inline]
        unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
            count(&ALLOCATED, layout.size());
            MiMalloc.alloc_zeroed(layout)
        }

        #[inline]
        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            count(&FREED, layout.size());
            MiMalloc.dealloc(block, layout)
        }

        #[inline]
        unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
            count(&FREED, layout.size());
            count(&ALLOCATED, size);
            MiMalloc.realloc(block, layout, size)
        }
    }

    pub fn return_free_pages() {
        // SAFETY: any thread may call it at any time.
        unsafe { libmimalloc_sys::mi_collect(true) }
    }
}

/// The schema of an object with `__arrow_c_schema__`.
pub fn import_schema(object: &Bound<PyAny>) -> PyResult<arrow_schema::Schema> {
    let capsule =
        call(&object.getattr("__arrow_c_schema__")?, ())?.cast_into::<pyo3::types::PyCapsule>()?;
    let pointer = capsule.pointer_checked(Some(c"arrow_schema"))?;
    // SAFETY: by Arrow's protocol, a capsule of this name holds an `ArrowSchema` while it lives.
    let schema = unsafe { pointer.cast::<arrow_schema::ffi::FFI_ArrowSchema>().as_ref() };
    Ok(schema.try_into().map_err(crate::Error::from)?)
}

/// The rows of an object with `__arrow_c_array__`.
pub fn import_batch(object: &Bound<PyAny>) -> PyResult<arrow_array::RecordBatch> {
    use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
    type Capsule<'py> = Bound<'py, pyo3::types::PyCapsule>;
    let (schema, array): (Capsule, Capsule) =
        call(&object.getattr("__arrow_c_array__")?, ())?.extract()?;
    let schema = schema.pointer_checked(Some(c"arrow_schema"))?;
    let array = array.pointer_checked(Some(c"arrow_array"))?;
    // SAFETY: by Arrow's protocol, capsules of these names hold a schema and an array of that
    // schema. The array is moved out, and leaves a released one behind.
    let data = unsafe {
        from_ffi(
            FFI_ArrowArray::from_raw(array.cast().as_ptr()),
            schema.cast::<FFI_ArrowSchema>().as_ref(),
        )
    };
    let array = arrow_array::make_array(data.map_err(crate::Error::from)?);
    let rows = arrow_array::cast::AsArray::as_struct_opt(&array)
        .ok_or_else(|| PyTypeError::new_err("expected a record batch"))?;
    Ok(rows.into())
}
