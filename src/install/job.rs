//! The job: `deploy/system.nomad.hcl`, with defaults chosen for one cluster.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use reqwest::Url;
use serde_json::{Value, json};

use super::site::{Site, version};
use crate::nomad::admin::Node;
use crate::runtime::RELEASE;

const SOURCE: &str = include_str!("../../deploy/system.nomad.hcl");
const USUAL_BINARY: &str = "/usr/local/bin/nomad-watchdog";
const USUAL_PORT: u16 = 9646;
const USUAL_MEMORY: u64 = 256;
/// What `exec` copies into a task's root unless the client says otherwise.
const IN_CHROOT: [&str; 4] = ["/bin/", "/lib/", "/sbin/", "/usr/"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, strum::Display)]
#[value(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Driver {
    Docker,
    Exec,
    #[value(alias = "raw-exec")]
    RawExec,
}

/// What is not given stays as it is installed.
#[derive(Default, clap::Args)]
#[command(next_help_heading = "The job (what is not given stays as it is installed)")]
pub struct JobOptions {
    /// [default: docker for an image; else exec, or raw_exec if more clients can run it]
    #[arg(long, ignore_case = true)]
    driver: Option<Driver>,
    /// An image that every client can pull
    #[arg(long, group = "source")]
    image: Option<String>,
    /// A release archive, or a binary, that every client can download
    #[arg(long, value_name = "URL", group = "source", requires = "checksum")]
    artifact: Option<String>,
    /// The artifact's SHA-256, or the line in its .sha256 file
    #[arg(long, requires = "artifact")]
    checksum: Option<String>,
    /// Where the binary is on every client
    #[arg(long, value_name = "PATH", group = "source")]
    binary: Option<String>,
    /// Run only on clients with this CPU [default: the one in the artifact's name, else any]
    #[arg(long, value_parser = ["amd64", "arm64", "any"])]
    arch: Option<String>,
    /// The port of the page and the API on every client; 0 lets Nomad choose [default: 9646]
    #[arg(long)]
    port: Option<u16>,
    /// The memory that each copy reserves [default: 256]
    #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u64).range(32..=1 << 22))]
    memory: Option<u64>,
    /// Run only on the clients of this pool [default: all]
    #[arg(long, value_name = "NAME")]
    node_pool: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Source {
    Image(String),
    Artifact { url: String, checksum: String },
    Binary(String),
}

#[derive(Debug)]
pub struct Job {
    name: String,
    pub driver: Driver,
    pub source: Source,
    /// 0 for one that Nomad chooses.
    pub port: u16,
    memory: u64,
    pub node_pool: String,
    /// Empty for any.
    arch: String,
    /// For a job that was run from `service.nomad.hcl`, since Nomad cannot change a job's type.
    count: Option<u64>,
}

impl JobOptions {
    fn source(&self) -> Result<Option<Source>> {
        let given = |it: &Option<String>| it.as_deref().map(|it| it.trim().to_owned());
        if let Some(image) = given(&self.image) {
            let is_name =
                !image.is_empty() && !image.contains(char::is_whitespace) && !image.contains("://");
            ensure!(
                is_name,
                "--image: expected a name such as registry.example.com/nomad-watchdog:0.1.0"
            );
            return Ok(Some(Source::Image(image)));
        }
        if let Some(path) = given(&self.binary) {
            ensure!(
                path.starts_with('/'),
                "--binary: expected the whole path on the clients, such as {USUAL_BINARY}"
            );
            return Ok(Some(Source::Binary(path)));
        }
        let Some((url, checksum)) = given(&self.artifact).zip(given(&self.checksum)) else {
            return Ok(None);
        };
        let parsed = Url::parse(&url).ok().filter(|it| it.scheme() != "file");
        let parsed = parsed.context("--artifact: expected a URL that the clients can download")?;
        ensure!(
            parsed.username().is_empty() && parsed.password().or(parsed.query()).is_none(),
            "--artifact: expected a URL without a login or a query, since whoever may read the job sees it"
        );
        let word = checksum.split_whitespace().next().unwrap_or_default().to_lowercase();
        let digits = word.trim_start_matches("sha256:");
        ensure!(
            digits.len() == 64 && digits.bytes().all(|it| it.is_ascii_hexdigit()),
            "--checksum: expected the 64 hexadecimal digits of a SHA-256"
        );
        Ok(Some(Source::Artifact { url, checksum: format!("sha256:{digits}") }))
    }

    pub(super) fn choose(&self, site: &Site) -> Result<Job> {
        let installed = site.job.as_ref().unwrap_or(&Value::Null);
        let group = &installed["TaskGroups"][0];
        let task = &group["Tasks"][0];
        let fits = |driver: &Driver, source: &Source| {
            (*driver == Driver::Docker) == matches!(source, Source::Image(_))
        };
        let kept = source_of(task).filter(|it| self.driver.is_none_or(|driver| fits(&driver, it)));
        let source = match (self.source()?.or(kept), self.driver) {
            (Some(source), _) => source,
            (None, Some(Driver::Exec | Driver::RawExec)) => Source::Binary(USUAL_BINARY.into()),
            (None, _) => bail!(
                "say where the clients get the watchdog: --image, --artifact with --checksum, or --binary"
            ),
        };
        let kept = task["Driver"].as_str().and_then(|it| Driver::from_str(it, false).ok());
        let can_reach =
            |it: &Driver| *it != Driver::Exec || self.binary.is_none() || is_in_chroot(&source);
        let driver = self.driver.or(kept.filter(|it| fits(it, &source) && can_reach(it)));
        let driver = driver.unwrap_or_else(|| best_driver(&source, &site.nodes));
        ensure!(
            fits(&driver, &source),
            "docker runs an --image, and exec and raw_exec an --artifact or a --binary"
        );

        let network = &group["Networks"][0];
        let fixed_port =
            network["ReservedPorts"][0]["Value"].as_u64().and_then(|it| it.try_into().ok());
        // The first release's job had no choice of port.
        let chose_dynamic = is_current(installed).then_some(0);
        Ok(Job {
            name: site.key.id.to_string(),
            port: self.port.or(fixed_port).or(chose_dynamic).unwrap_or_else(|| free_port(site)),
            memory: self.memory.or(task["Resources"]["MemoryMB"].as_u64()).unwrap_or(USUAL_MEMORY),
            node_pool: self.node_pool(site, installed["NodePool"].as_str(), driver)?,
            count: group["Count"].as_u64().filter(|_| installed["Type"] == "service"),
            arch: self.arch(group),
            driver,
            source,
        })
    }

    fn arch(&self, installed: &Value) -> String {
        let is_named = |word| self.artifact.as_ref().is_some_and(|url| url.contains(word));
        let named = [("x86_64", "amd64"), ("aarch64", "arm64")].into_iter();
        let named = named.filter(|it| is_named(it.0)).map(|it| it.1).next();
        let mut constraints = installed["Constraints"].as_array().into_iter().flatten();
        let kept = constraints.find(|it| it["LTarget"] == "${attr.cpu.arch}");
        let arch = self.arch.as_deref().or(named).or(kept.and_then(|it| it["RTarget"].as_str()));
        arch.filter(|it| *it != "any").unwrap_or_default().into()
    }

    fn node_pool(&self, site: &Site, installed: Option<&str>, driver: Driver) -> Result<String> {
        let pool = self.node_pool.as_deref().map(str::trim).or(installed).unwrap_or("all");
        let of_clients = site.nodes.iter().map(|it| version(&it.version));
        if pool != "all" || !of_clients.chain(site.versions.clone()).any(|it| it == [2, 0, 1]) {
            return Ok(pool.into());
        }
        ensure!(
            self.node_pool.is_none(),
            "on Nomad 2.0.1, a job in the pool `all` stops its clients from syncing any allocation; name another pool"
        );
        let pools = BTreeSet::from_iter(site.nodes.iter().map(|it| &*it.node_pool));
        let size =
            |pool: &&str| able(&site.nodes, driver).filter(|it| it.node_pool == *pool).count();
        Ok(pools.into_iter().max_by_key(size).unwrap_or("default").into())
    }
}

impl Job {
    pub fn hcl(&self) -> String {
        let mut defaults = vec![
            ("name", json!(self.name)),
            ("driver", json!(self.driver.to_string())),
            ("port", json!(self.port)),
            ("memory", json!(self.memory)),
            ("node_pool", json!(self.node_pool)),
            ("arch", json!(self.arch)),
            ("release", json!(RELEASE)),
        ];
        defaults.extend(match &self.source {
            Source::Image(image) => vec![("image", json!(image))],
            Source::Binary(path) => vec![("binary", json!(path))],
            Source::Artifact { url, checksum } => {
                vec![("artifact", json!(url)), ("checksum", json!(checksum))]
            }
        });
        if let Some(count) = self.count {
            defaults.extend([("type", json!("service")), ("count", json!(count))]);
        }
        with_defaults(&defaults)
    }

    /// The clients that could run a copy now.
    pub fn clients(&self, site: &Site) -> usize {
        let is_in_pool = |node: &&Node| self.node_pool == "all" || node.node_pool == self.node_pool;
        let count = able(&site.nodes, self.driver).filter(is_in_pool).count();
        self.count.map_or(count, |most| count.min(most.try_into().unwrap_or(count)))
    }
}

/// Whether its copies follow their variable and say how they are, as the first release's did not.
pub fn is_current(job: &Value) -> bool {
    let mut arguments =
        job["TaskGroups"][0]["Tasks"][0]["Config"]["args"].as_array().into_iter().flatten();
    arguments.any(|it| it.as_str().is_some_and(|it| it.starts_with("--job-variable")))
}

fn source_of(task: &Value) -> Option<Source> {
    let text = |value: &Value| value.as_str().map(String::from);
    let artifact = &task["Artifacts"][0];
    let artifact =
        text(&artifact["GetterSource"]).zip(text(&artifact["GetterOptions"]["checksum"]));
    text(&task["Config"]["image"])
        .map(Source::Image)
        .or(artifact.map(|(url, checksum)| Source::Artifact { url, checksum }))
        .or(text(&task["Config"]["command"]).filter(|it| it.starts_with('/')).map(Source::Binary))
}

fn able(nodes: &[Node], driver: Driver) -> impl Iterator<Item = &Node> {
    let driver = driver.to_string();
    nodes.iter().filter(move |node| {
        node.takes_work() && node.drivers.get(&driver).is_some_and(|it| it.healthy)
    })
}

fn is_in_chroot(source: &Source) -> bool {
    !matches!(source, Source::Binary(path) if !IN_CHROOT.iter().any(|it| path.starts_with(it)))
}

fn best_driver(source: &Source, nodes: &[Node]) -> Driver {
    match source {
        Source::Image(_) => Driver::Docker,
        _ if !is_in_chroot(source) => Driver::RawExec,
        _ if able(nodes, Driver::RawExec).count() > able(nodes, Driver::Exec).count() => {
            Driver::RawExec
        }
        _ => Driver::Exec,
    }
}

/// With the same port on every client, a link in an alert outlasts the copy that sent it. Clients
/// on loopback, or with one address, may share their ports.
fn free_port(site: &Site) -> u16 {
    let addresses = BTreeSet::from_iter(site.nodes.iter().map(|it| &it.address));
    let is_loopback =
        |it: &&String| it.parse::<std::net::IpAddr>().is_ok_and(|it| it.is_loopback());
    if addresses.len() < site.nodes.len() || addresses.iter().any(is_loopback) {
        return 0;
    }
    let is_free = |port: &u16| !site.neighbours.iter().any(|it| it.ports.contains(port));
    (USUAL_PORT..u16::MAX).find(is_free).unwrap_or_default()
}

fn with_defaults(defaults: &[(&str, Value)]) -> String {
    let mut chosen = None;
    let line = |line: &str| {
        if let Some(name) = line.strip_prefix("variable \"").and_then(|it| it.split('"').next()) {
            chosen = defaults.iter().find(|it| it.0 == name);
        }
        match chosen.filter(|_| line.starts_with("  default ")) {
            Some((_, value)) => {
                // In HCL these would begin an expression.
                let literal = value.to_string().replace("${", "$${").replace("%{", "%%{");
                format!("  default     = {literal}\n")
            }
            None => format!("{line}\n"),
        }
    };
    SOURCE.lines().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::super::site::Neighbour;
    use super::*;
    use crate::model::JobKey;

    fn site(nodes: &[(&str, &str, &str)]) -> Site {
        let node = |(address, pool, version): &(&str, &str, &str)| {
            let node = json!({
                "Address": address, "NodePool": pool, "Version": version, "Status": "ready",
                "SchedulingEligibility": "eligible", "Drivers": { "raw_exec": { "Healthy": true } },
            });
            serde_json::from_value(node).unwrap()
        };
        Site {
            nodes: nodes.iter().map(node).collect(),
            ..Site::assumed(JobKey::new("default", "w"))
        }
    }

    fn binary() -> JobOptions {
        JobOptions { binary: Some(USUAL_BINARY.into()), ..JobOptions::default() }
    }

    #[test]
    fn one_client_or_server_of_2_0_1_keeps_the_job_out_of_the_pool_all() {
        let nodes =
            |version| [("a", "default", "2.0.2"), ("b", "web", version), ("c", "web", "2.0.2")];
        let pool = |site: &Site| binary().choose(site).unwrap().node_pool;
        assert_eq!(pool(&site(&nodes("2.0.10"))), "all");
        assert_eq!(pool(&site(&nodes("2.0.1+ent"))), "web");
        let job = Some(json!({ "NodePool": "all" }));
        let by_server = Site { versions: vec![[2, 0, 1]], job, ..site(&nodes("2.0.0")) };
        assert_eq!(pool(&by_server), "web");
        assert!(
            JobOptions { node_pool: Some("all".into()), ..binary() }.choose(&by_server).is_err()
        );
    }

    #[test]
    fn the_port_is_fixed_unless_clients_may_share_a_host_and_each_shard_has_its_own() {
        let port = |site: &Site| binary().choose(site).unwrap().port;
        let at = |addresses: [&str; 2]| site(&addresses.map(|it| (it, "default", "1.11.3")));
        let mut apart = at(["192.0.2.1", "192.0.2.2"]);
        assert_eq!(
            [&apart, &at(["192.0.2.1"; 2]), &at(["127.0.0.1", "::1"])].map(port),
            [9646, 0, 0]
        );
        apart.neighbours.push(Neighbour {
            key: JobKey::new("a", "b"),
            ports: vec![9646],
            ha: None,
        });
        assert_eq!(port(&apart), 9647);
    }

    #[test]
    fn a_checksum_is_read_as_people_paste_it_and_a_url_with_a_secret_is_refused() {
        let source = |url: &str, checksum: &str| {
            let (artifact, checksum) = (Some(url.into()), Some(checksum.into()));
            JobOptions { artifact, checksum, ..JobOptions::default() }.source()
        };
        let (url, digits) = ("https://example.com/w.tar.gz", "ab".repeat(32));
        let clean =
            Some(Source::Artifact { url: url.into(), checksum: format!("sha256:{digits}") });
        for pasted in
            [digits.to_uppercase(), format!("sha256:{digits}"), format!("{digits}  w.tar.gz\r\n")]
        {
            assert_eq!(source(url, &pasted).unwrap(), clean);
        }
        assert!(source(url, "abab").is_err());
        for url in ["https://me:hunter2@example.com/w", "https://example.com/w?key=hunter2"] {
            assert!(!source(url, &digits).unwrap_err().to_string().contains("hunter2"));
        }
    }

    #[test]
    fn the_cpu_comes_from_the_flag_then_the_artifact_then_the_installed_job() {
        let installed =
            json!({"Constraints": [{"LTarget": "${attr.cpu.arch}", "RTarget": "amd64"}]});
        let arch = |flag: Option<&str>, url: &str| {
            let (arch, artifact) = (flag.map(Into::into), Some(url.into()));
            JobOptions { arch, artifact, ..JobOptions::default() }.arch(&installed)
        };
        let named = "https://example.com/nomad-watchdog-1.0.0-aarch64-unknown-linux-gnu.tar.gz";
        assert_eq!(
            [arch(Some("any"), named), arch(None, named), arch(None, "w")],
            ["", "arm64", "amd64"]
        );
    }

    #[test]
    fn exec_is_kept_only_for_a_binary_that_it_can_see() {
        let job = Some(json!({ "TaskGroups": [{ "Tasks": [{ "Driver": "exec" }] }] }));
        let site = Site { job, ..site(&[("a", "default", "1.11.3")]) };
        let at = |path: &str| JobOptions { binary: Some(path.into()), ..JobOptions::default() };
        let drivers = [USUAL_BINARY, "/opt/w"].map(|it| at(it).choose(&site).unwrap().driver);
        assert_eq!(drivers, [Driver::Exec, Driver::RawExec]);
    }

    #[test]
    fn a_value_stays_text_in_the_job() {
        let job = with_defaults(&[("binary", json!("/a\"\n${file(\"b\")}%{ if }"))]);
        assert!(job.contains(r#"  default     = "/a\"\n$${file(\"b\")}%%{ if }""#));
    }
}
