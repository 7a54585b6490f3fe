#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| nomad_watchdog::fuzzing::ledger(data));
