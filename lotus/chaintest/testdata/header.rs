// Writes filcrypto.h, which the crate itself does only in a test that would build it all again.
extern crate filcrypto;

fn main() -> std::io::Result<()> {
    safer_ffi::headers::builder().to_file("filcrypto.h")?.generate()
}
