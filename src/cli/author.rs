//! `--by`.

#[derive(clap::Args)]
pub struct Author {
    /// Your name, for the record [default: your user name]
    #[arg(long, value_name = "NAME", env = "USER", hide_env = true)]
    by: Option<String>,
}

impl Author {
    /// Containers and cron often set no `USER`.
    pub fn name(&self) -> Option<String> {
        self.by.clone().filter(|it| !it.trim().is_empty()).or_else(|| whoami::username().ok())
    }
}
