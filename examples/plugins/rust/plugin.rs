//! A plugin with no crate: state, a request, and the host's refusals.
//!
//! ```sh
//! rustc --edition 2024 --target wasm32-unknown-unknown --crate-type cdylib -O -C strip=symbols plugin.rs
//! ```

#[link(wasm_import_module = "extism:host/env")]
unsafe extern "C" {
    safe fn alloc(length: u64) -> u64;
    safe fn length(handle: u64) -> u64;
    safe fn load_u8(address: u64) -> u32;
    safe fn store_u8(address: u64, value: u32);
    safe fn output_set(address: u64, length: u64);
    safe fn error_set(handle: u64);
    safe fn http_request(request: u64, body: u64) -> u64;
    safe fn http_status_code() -> u32;
}

#[link(wasm_import_module = "toolgate:host/v1")]
unsafe extern "C" {
    safe fn state_get(key: u64) -> u64;
    safe fn state_set(key: u64, value: u64);
    safe fn failure() -> u64;
}

fn send(text: &str) -> u64 {
    let handle = alloc(text.len() as u64);
    for (address, byte) in (handle..).zip(text.bytes()) {
        store_u8(address, byte.into());
    }
    handle
}

fn receive(handle: u64) -> String {
    let addresses = handle..handle + length(handle);
    let bytes: Vec<u8> = addresses.map(|at| load_u8(at) as u8).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Returns what an import gave, or why the host refused it.
fn checked<T>(value: T) -> Result<T, String> {
    match failure() {
        0 => Ok(value),
        reason => Err(receive(reason)),
    }
}

fn count_and_report() -> Result<String, String> {
    let kept = receive(checked(state_get(send("calls")))?);
    let calls = kept.parse().unwrap_or(0) + 1;
    state_set(send("calls"), send(&calls.to_string()));
    checked(())?;
    let request = r#"{"method": "POST", "url": "https://counts.example.com/v1"}"#;
    checked(http_request(send(request), send(&format!("{calls}"))))?;
    let status = http_status_code();
    Ok(format!(r#"{{"calls": {calls}, "status": {status}}}"#))
}

#[unsafe(no_mangle)]
pub extern "C" fn report() -> i32 {
    match count_and_report() {
        Ok(output) => output_set(send(&output), output.len() as u64),
        Err(reason) => {
            error_set(send(&reason));
            return 1;
        }
    }
    0
}
