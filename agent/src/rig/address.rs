//! How a user names a rig.

use std::str::FromStr;

/// `HOST[:DIR]`.
#[derive(Clone, Debug)]
pub struct RigAddress {
    pub host: String,
    /// Absolute, or relative to the home folder.
    pub folder: String,
}

impl FromStr for RigAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (host, folder) = split(text);
        let host = host.replace(['[', ']'], "");
        // A leading `//` is the rest of a URL, such as `ssh://board`.
        if !is_host(&host) || folder.starts_with("//") {
            return Err(format!("`{text}` is not of the form HOST or HOST:DIR"));
        }
        if folder.parse::<u16>().is_ok() {
            return Err(format!(
                "`{text}` names a folder, not a port; give the port in your ssh configuration"
            ));
        }
        let folder = match folder.strip_prefix("~/").unwrap_or(folder) {
            "" => "./.cache".to_owned(),
            "~" => ".".to_owned(),
            absolute if absolute.starts_with('/') => absolute.to_owned(),
            relative => format!("./{relative}"),
        };
        Ok(Self { host, folder })
    }
}

/// Splits at the first colon after the brackets of an IPv6 address, if there are any.
fn split(text: &str) -> (&str, &str) {
    let before_slash = text.split_once('/').map_or(text, |(start, _)| start);
    let bracket = before_slash.rfind(']').unwrap_or(0);
    match text[bracket..].find(':') {
        Some(offset) => {
            let colon = bracket + offset;
            (&text[..colon], &text[colon + 1..])
        }
        None => (text, ""),
    }
}

/// ssh would take a name that starts with `-` for an option.
fn is_host(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('-') && !name.contains(|c: char| c.is_whitespace() || c == '/')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_a_host_and_a_folder() {
        for (text, host, folder) in [
            ("board", "board", "./.cache"),
            ("root@board:~", "root@board", "."),
            ("board:~/work", "board", "./work"),
            ("board:/srv/[a]:b", "board", "/srv/[a]:b"),
            ("me@[fe80::1]:work", "me@fe80::1", "./work"),
        ] {
            let address: RigAddress = text.parse().unwrap();
            assert_eq!(address.host, host);
            assert_eq!(address.folder, folder);
        }
    }

    #[test]
    fn options_urls_and_ports_are_refused() {
        for text in ["", "-v", "two words", "ssh://board", "board:2222"] {
            assert!(text.parse::<RigAddress>().is_err(), "{text}");
        }
    }
}
