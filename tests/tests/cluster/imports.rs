//! Imports run one way: of two modules with the same parent, at most one depends on the other, however indirectly.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use anyhow::{Context, Result};
use syn::{ItemMod, ItemUse, UseTree, visit::Visit};

/// A path from the crate's root, such as `["state", "region", "Save"]`.
type Name = Vec<String>;

/// What the modules of one crate mention.
#[derive(Default)]
struct Crate {
    modules: BTreeSet<Name>,
    /// Each name that a `use` brings into a module, and what it stands for.
    aliases: BTreeMap<Name, Name>,
    mentions: BTreeSet<(Name, Name)>,
}

impl Crate {
    /// Reads a module, and all that it declares. `folder` is where their files are.
    fn read(&mut self, module: Name, file: &Path, folder: &Path) -> Result<()> {
        self.modules.insert(module.clone());
        let mut reader = Reader { module: &module, found: self, children: Vec::new() };
        reader.visit_file(&syn::parse_file(&fs::read_to_string(file)?).context(file.display().to_string())?);
        for child in reader.children {
            let (alone, folder) = (folder.join(format!("{child}.rs")), folder.join(&child));
            let file = if alone.exists() { alone } else { folder.join("mod.rs") };
            self.read([&module[..], &[child]].concat(), &file, &folder)?;
        }
        Ok(())
    }

    /// Follows re-exports to the module that defines a name.
    fn home(&self, name: &[String]) -> Name {
        let depth = (0..=name.len()).rfind(|depth| self.modules.contains(&name[..*depth])).unwrap_or(0);
        match name.get(..=depth).and_then(|item| self.aliases.get(item).filter(|target| *target != item)) {
            Some(target) if !target.starts_with(&name[..=depth]) => {
                self.home(&[target, &name[depth + 1..]].concat())
            }
            _ => name[..depth].to_vec(),
        }
    }

    /// Each dependency between siblings that is part of a cycle.
    fn cycles(&self) -> Vec<String> {
        let between_siblings = |(from, name): &(Name, Name)| {
            let to = self.home(name);
            let fork = from.iter().zip(&to).position(|(from, to)| from != to)?;
            Some((from[..=fork].join("::"), to[..=fork].join("::")))
        };
        let edges: BTreeSet<_> = self.mentions.iter().filter_map(between_siblings).collect();
        let leads_back = |(from, to): &&(String, String)| {
            let (mut seen, mut next) = (BTreeSet::new(), vec![to]);
            while let Some(module) = next.pop() {
                next.extend(
                    edges.iter().filter(|edge| edge.0 == *module && seen.insert(&edge.1)).map(|edge| &edge.1),
                );
            }
            seen.contains(from)
        };
        edges.iter().filter(leads_back).map(|(from, to)| format!("{from} -> {to}")).collect()
    }
}

struct Reader<'a> {
    module: &'a Name,
    found: &'a mut Crate,
    children: Vec<String>,
}

impl Reader<'_> {
    fn mention(&mut self, path: impl IntoIterator<Item = String>) -> Name {
        let mut name = self.module.clone();
        for segment in path {
            match &*segment {
                "crate" => name.clear(),
                "super" => _ = name.pop(),
                "self" => {}
                _ => name.push(segment),
            }
        }
        self.found.mentions.insert((self.module.clone(), name.clone()));
        name
    }

    fn import(&mut self, prefix: &[String], tree: &UseTree) {
        let joined = |path: &[String], last: &syn::Ident| [path, &[last.to_string()]].concat();
        let (item, alias) = match tree {
            UseTree::Path(path) => return self.import(&joined(prefix, &path.ident), &path.tree),
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.import(prefix, tree)),
            UseTree::Glob(_) => return drop(self.mention(prefix.to_vec())),
            UseTree::Name(name) => (&name.ident, &name.ident),
            UseTree::Rename(name) => (&name.ident, &name.rename),
        };
        let target = self.mention(joined(prefix, item));
        self.found.aliases.insert(joined(self.module, alias), target);
    }
}

impl Visit<'_> for Reader<'_> {
    /// Unit tests may use anything, and the only modules without a file of their own are theirs.
    fn visit_item_mod(&mut self, module: &ItemMod) {
        if module.content.is_none() && module.ident != "tests" {
            self.children.push(module.ident.to_string());
        }
    }

    fn visit_item_use(&mut self, import: &ItemUse) {
        self.import(&[], &import.tree);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.mention(path.segments.iter().map(|segment| segment.ident.to_string()));
        syn::visit::visit_path(self, path);
    }
}

fn cycles(source: &Path) -> Result<Vec<String>> {
    let mut found = Crate::default();
    found.read(Name::new(), &source.join("lib.rs"), source)?;
    Ok(found.cycles())
}

#[test]
fn no_crate_has_a_cycle_of_modules() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    for source in ["src", "shared/src", "node/src", "coordinator/src"] {
        assert_eq!(cycles(&root.join(source))?, [""; 0], "in {source}");
    }
    Ok(())
}

#[test]
fn a_cycle_is_found_through_a_re_export_and_a_path_that_is_written_out() -> Result<()> {
    let source = tempfile::tempdir()?;
    for (file, text) in [
        ("lib.rs", "mod a; mod b; mod c; mod d; pub use self::c::C as Renamed;"),
        ("a.rs", "use crate::{b::B, d::D};"),
        ("b.rs", "use super::Renamed;"),
        ("c.rs", "fn f() -> Vec<crate::a::A> {}"),
        ("d.rs", "mod tests { use crate::a::A; }"),
    ] {
        fs::write(source.path().join(file), text)?;
    }
    assert_eq!(cycles(source.path())?, ["a -> b", "b -> c", "c -> a"]);
    Ok(())
}
