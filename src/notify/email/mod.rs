//! Mail in plain text, with a thread per incident.

mod settings;

use std::time::Duration;

use lettre::address::Envelope;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::message::{Mailbox, Mailboxes};
use lettre::transport::smtp;
use lettre::{Address, AsyncSmtpTransport, AsyncTransport, Tokio1Executor};
use reqwest::Client;
use xxhash_rust::xxh3::xxh3_128;

use self::settings::{Config, Settings};
use super::content::{Content, Format};
use super::plain_text;
use super::receiver::{Context, Receiver, RouteDefaults, Sent};
use crate::http::{Failure, SecretUrl};
use crate::model::text::{printable, root_cause, truncate};
use crate::model::{Message, Notification};
use crate::setting::Mistake;

const FORMAT: Format = Format {
    room: 20_000,
    section_room: 6000,
    size: plain_text::size,
    sanitize: plain_text::without_links,
};
const SUBJECT: usize = 200;
/// For the whole exchange. Some servers make a client wait for their greeting.
const TIMEOUT: Duration = Duration::from_secs(30);

/// For one recipient, so that an address which is refused costs the others nothing.
pub struct Email {
    server: SecretUrl,
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
    to: Mailboxes,
    recipient: Address,
}

impl Receiver for Email {
    const KIND: &str = "email";
    const VARIABLE: Option<(&str, &str)> = Some(("NOMAD_WATCHDOG_EMAIL_URL", "url"));
    type Config = Config;

    fn validate(config: &Config) -> Result<RouteDefaults, Mistake> {
        config.validate().map(|()| RouteDefaults::CHAT)
    }

    fn instances(config: &Config, context: &Context) -> Result<Vec<Self>, Mistake> {
        let Settings { server, transport, from, to } = config.read(context.variables)?;
        let instance = |recipient: &Mailbox| Self {
            server: server.clone().into(),
            transport: transport.clone(),
            from: from.clone(),
            to: to.clone(),
            recipient: recipient.email.clone(),
        };
        Ok(to.iter().map(instance).collect())
    }

    fn url(&self) -> &SecretUrl {
        &self.server
    }

    fn account(&self) -> &str {
        self.recipient.as_ref()
    }

    /// Returns the `Message-ID` of the incident's first mail.
    async fn send(&self, _: &Client, message: &Message) -> Sent {
        let Message::Incidents { id, notifications } = message else { return Ok(None) };
        let mut reference = None;
        for notification in notifications {
            // The same on a retry, so that a mailbox can drop the repeat.
            let hash = xxh3_128(format!("{id} {}", notification.incident).as_bytes());
            let id = format!("<{hash:032x}@{}>", self.from.email.domain());
            let first = notification.reference.clone().filter(|it| it.starts_with('<'));
            let mail = self.mail(notification, id.clone(), first.clone());
            let mail = mail.map_err(|error| Failure::refusal(error.to_string()))?;
            let sent = tokio::time::timeout(TIMEOUT, self.transport.send(mail)).await;
            let late =
                |_| Failure::passing("it did not answer in time; port 465 needs smtps".into());
            sent.map_err(late)?.map_err(|error| failure(&error))?;
            reference = first.or(Some(id));
        }
        Ok(reference)
    }
}

impl Email {
    fn mail(
        &self,
        notification: &Notification,
        id: String,
        first: Option<String>,
    ) -> Result<lettre::Message, lettre::error::Error> {
        let content = Content::new(notification, &FORMAT);
        let cluster = printable(&notification.finding.cluster);
        // Without the rule, the job's name is within what a phone's inbox shows.
        let state = content.headline.split(" · ").next().unwrap_or_default();
        let subject = format!("[{cluster}] {state}: {}", content.brief);
        // A reader would decode what follows `=?`, which could hold anything.
        let subject = subject.replace("=?", "= ?");
        // So that nobody's absence is announced in reply.
        let automatic = HeaderName::new_from_ascii_str("Auto-Submitted");
        let mut mail = lettre::Message::builder()
            .envelope(Envelope::new(Some(self.from.email.clone()), vec![self.recipient.clone()])?)
            .from(self.from.clone())
            .mailbox(lettre::message::header::To::from(self.to.clone()))
            .subject(truncate(&subject, SUBJECT))
            .message_id(Some(id))
            .raw_header(HeaderValue::new(automatic, "auto-generated".into()))
            .header(lettre::message::header::MIME_VERSION_1_0)
            .header(ContentType::TEXT_PLAIN);
        if let Some(first) = first {
            mail = mail.in_reply_to(first.clone()).references(first);
        }
        mail.body(format!("{}: {}\n", content.headline, plain_text::body(&content)))
    }
}

/// Without the server's words, which can echo the login.
fn failure(error: &smtp::Error) -> Failure {
    let cause = match error.status().map(u16::from) {
        Some(code @ (530 | 534 | 535)) => {
            format!("it answered {code}: the login is missing or wrong")
        }
        Some(code) => format!("it answered {code}"),
        None if error.is_response() => "it did not answer as a mail server does".into(),
        None => root_cause(error),
    };
    Failure { is_final: error.is_permanent(), ..Failure::passing(cause) }
}
