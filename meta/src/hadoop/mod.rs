//! Hadoop's ClientProtocol and HAServiceProtocol, translated to and from requests. No file-system logic.
//!
//! To add a method, give it an arm in `requests`, and a `Shape` if its reply needs one.

mod handler;
mod replies;
mod requests;
mod shape;
mod status_writer;

pub use handler::HadoopHandler;
