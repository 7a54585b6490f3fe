//! A real pseudo-terminal, and all that has been written to it.

use std::{
    fs::File,
    io::Read,
    os::fd::OwnedFd,
    process::Stdio,
    sync::{Arc, Mutex},
    thread,
};

use nix::{
    pty::{Winsize, openpty},
    unistd::write,
};

use super::wait_for;

const END: &str = "<end>";

pub struct Terminal {
    device: OwnedFd,
    written: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    pub fn open() -> Self {
        let size = Winsize { ws_row: 24, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
        let pair = openpty(&size, None).unwrap();
        // The copies are closed on exec, so the children of other tests do not hold them open.
        let (master, device) = (pair.master.try_clone().unwrap(), pair.slave.try_clone().unwrap());
        let written = Arc::<Mutex<Vec<u8>>>::default();
        let (mut master, sink) = (File::from(master), written.clone());
        thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(size @ 1..) = master.read(&mut chunk) {
                sink.lock().unwrap().extend(&chunk[..size]);
            }
        });
        Self { device, written }
    }

    pub fn stream(&self) -> Stdio {
        self.device.try_clone().unwrap().into()
    }

    #[track_caller]
    pub fn wait_to_show(&self, text: &str) -> String {
        let written = || String::from_utf8_lossy(&self.written.lock().unwrap()).into_owned();
        wait_for(&format!("{text:?} on the terminal"), written, |all| all.contains(text))
    }

    /// Everything, control sequences included, from a process that has ended.
    #[track_caller]
    pub fn close(self) -> String {
        write(&self.device, END.as_bytes()).unwrap();
        self.wait_to_show(END).replace(END, "")
    }
}
