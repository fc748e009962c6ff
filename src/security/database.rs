//! The password and the certificates with which a database is reached.

use anyhow::{Result, anyhow, ensure};
use marchland_coordinator::{Postgres, PostgresOptions};
use marchland_shared::{env::Env, net::tls};

use super::files::follow;
use crate::cli::DatabaseArgs;

/// `flag` is the one that gave the URL. An error never quotes that, since it may hold a password by mistake.
pub fn database(
    env: &Env,
    flag: &str,
    url: &str,
    args: &DatabaseArgs,
    is_insecure: bool,
) -> Result<Postgres> {
    let url: marchland_coordinator::PostgresUrl = url.parse().map_err(|why| anyhow!("{flag}: {why}"))?;
    ensure!(
        url.is_local() || args.store_ca.is_some() || is_insecure,
        "the database is on another machine, so pass --store-ca for TLS, or else --insecure"
    );
    let password = args.store_password_file.clone().map(|path| {
        follow(env, vec![path], |files| {
            files[0].parse(|text| {
                let password = text.trim_end_matches(['\r', '\n']);
                let is_one_line = !password.is_empty() && !password.contains('\n');
                is_one_line.then(|| password.to_owned()).ok_or("it must hold the password alone")
            })
        })
    });
    let authorities = args
        .store_ca
        .clone()
        .map(|path| follow(env, vec![path], |files| files[0].parse(|pem| tls::authorities(pem.as_bytes()))));
    let options =
        PostgresOptions { url, password: password.transpose()?, authorities: authorities.transpose()? };
    Ok(Postgres::new(env.clone(), options))
}
