//! `keygen`: an authority, a member's certificate and API keys for a new cluster.

use std::{
    fs,
    io::{self, Write},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use marchland_shared::{
    env::Env,
    net::tls::{self, MEMBER},
    platform::{Readers, set_readers},
    system,
};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};

use super::{files::File, keys::Role};
use crate::cli::KeygenArgs;

const DAY: Duration = Duration::from_secs(86_400);

pub fn run(KeygenArgs { directory, hosts }: KeygenArgs) -> Result<()> {
    let (env, at) = (system::env(), |name: &str| directory.join(name));
    let hosts: Vec<_> = hosts.iter().map(|host| host.trim().to_owned()).collect();
    for host in &hosts {
        let name = rustls::pki_types::ServerName::try_from(host.trim_start_matches("*."));
        ensure!(name.is_ok(), "{host:?} is not a host name or an IP address; write --hosts without ports");
    }
    fs::create_dir_all(&directory).map_err(|error| anyhow!("cannot use {}: {error}", directory.display()))?;

    let mut authority = describe(&env, "Marchland cluster authority", Vec::new(), 3650)?;
    (authority.is_ca, authority.key_usages) = (
        IsCa::Ca(BasicConstraints::Constrained(0)),
        vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign],
    );
    let renews = at("ca.pem").exists();
    let signer = if renews {
        File::read(&at("ca.key"))?.parse(KeyPair::from_pem)?
    } else {
        ensure!(
            !at("ca.key").exists() && !at("api-keys").exists(),
            "{} has keys but no ca.pem; choose another directory",
            directory.display()
        );
        let (signer, mut list) = (KeyPair::generate()?, String::new());
        for role in Role::ALL {
            let key = format!("{:032x}{:032x}", env.random(), env.random());
            write(&at(&format!("{}.key", role.name())), &format!("{key}\n"), Readers::Owner)?;
            list += &format!("{0} {key} first-{0}\n", role.name());
        }
        write(&at("api-keys"), &list, Readers::Owner)?;
        write(&at("ca.key"), &signer.serialize_pem(), Readers::Owner)?;
        write(&at("ca.pem"), &authority.self_signed(&signer)?.pem(), Readers::Anyone)?;
        signer
    };

    let mut member = describe(&env, "Marchland member", [&[MEMBER.to_owned()], &hosts[..]].concat(), 365)?;
    member.extended_key_usages =
        vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    member.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    let certificate = member.signed_by(&key, &Issuer::new(authority, signer))?;
    File::read(&at("ca.pem"))?.parse(|pem| {
    tls::check_issued(tls::authorities(pem.as_bytes())?, certificate.der(), env.wall_clock()).map_err(|error| {
        anyhow!("keygen did not make this CA with this ca.key, so a certificate from it would not chain ({error}); issue one for {MEMBER} with your own tools, or choose another directory")
    })
})?;
    write(&at("member.pem"), &certificate.pem(), Readers::Anyone)?;
    write(&at("member.key"), &key.serialize_pem(), Readers::Owner)?;

    let (directory, hosts) = (directory.display(), hosts.join(", "));
    let said = if renews {
        format!("Renewed member.pem and member.key in {directory} for a year, for {hosts}.")
    } else {
        format!(
            "Made these in {directory}:\n\n  \
             member.pem, member.key  --tls-cert and --tls-key of each process; for a year, for {hosts}\n  \
             ca.pem                  --tls-ca of each process and client\n  \
             api-keys                --api-keys of each process\n  \
             read.key, write.key, admin.key, backup.key  --api-key-file of a client\n  \
             ca.key                  only for running this again, to renew; keep it off the cluster"
        )
    };
    Ok(writeln!(io::stdout(), "{said}")?)
}

fn describe(env: &Env, name: &str, hosts: Vec<String>, days: u32) -> Result<CertificateParams> {
    let (mut params, now) = (
        CertificateParams::new(hosts)?,
        rcgen::date_time_ymd(1970, 1, 1) + Duration::from_millis(env.wall_clock()),
    );
    params.distinguished_name.push(DnType::CommonName, name);
    // A certificate is valid from yesterday, for machines whose clocks are behind.
    (params.not_before, params.not_after) = (now - DAY, now + DAY * days);
    Ok(params)
}

/// Writes a file whole or not at all, since running processes read these files.
fn write(path: &Path, text: &str, readers: Readers) -> Result<()> {
    let written = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().context("it has no directory")?)?;
        file.write_all(text.as_bytes())?;
        set_readers(file.path(), readers)?;
        anyhow::Ok(file.persist(path)?.sync_all()?)
    };
    written().map_err(|error| anyhow!("cannot write {}: {error}", path.display()))
}
