//! The directory beside Folia's regionizer, on the same chunks.

use std::{fs, path::Path};

use serde::Deserialize;

use super::*;

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Step {
    Add { x: i32, z: i32 },
    Remove { x: i32, z: i32 },
    AddRect(Rect),
    RemoveRect(Rect),
    Tick,
    Expect { regions: Shape },
}

#[derive(Deserialize)]
struct Rect {
    x0: i32,
    z0: i32,
    x1: i32,
    z1: i32,
}

/// Returns how many checkpoints there were.
fn replay(file: &str, same_partition: bool) -> usize {
    let text =
        fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/folia").join(file)).unwrap();
    let (mut bench, mut checkpoints) = (Bench::new(&["a", "b", "c"]), 0);
    let mut loaded = BTreeMap::<Pos, BTreeSet<ChunkPos>>::new();
    for (line, step) in text.lines().enumerate().skip(1) {
        let (load, Rect { x0, z0, x1, z1 }) = match serde_json::from_str(step).unwrap() {
            Step::Add { x, z } => (true, Rect { x0: x, z0: z, x1: x, z1: z }),
            Step::Remove { x, z } => (false, Rect { x0: x, z0: z, x1: x, z1: z }),
            Step::AddRect(rect) => (true, rect),
            Step::RemoveRect(rect) => (false, rect),
            Step::Tick => continue,
            Step::Expect { regions: folia } => {
                bench.settle();
                let (ours, at) = (bench.shape(), format!("{file}:{}", line + 1));
                assert_eq!(ours, components(folia.iter().flatten().copied()), "{at}");
                assert!(ours.iter().all(|part| folia.iter().any(|theirs| part.is_subset(theirs))), "{at}");
                assert!(!same_partition || ours == folia, "{at}");
                checkpoints += 1;
                continue;
            }
        };
        for chunk in (ChunkRect { min: ChunkPos { x: x0, z: z0 }, max: ChunkPos { x: x1, z: z1 } }).chunks() {
            let SectionPos { x, z } = SectionSize::default().of_chunk(chunk);
            let chunks = loaded.entry((x, z)).or_default();
            if load && chunks.insert(chunk) && chunks.len() == 1 {
                bench.activate([(x, z)]);
            } else if !load && chunks.remove(&chunk) && chunks.is_empty() {
                // A node gives up only what it has been granted.
                if !bench.copy.is_active(section((x, z))) {
                    bench.settle();
                }
                bench.deactivate((x, z));
            }
        }
    }
    checkpoints
}

#[test]
fn regions_are_folias_where_folia_has_split_all_it_can() {
    for file in ["01_merge_distance.jsonl", "02_diagonal.jsonl", "03_negative_coords.jsonl"] {
        assert!(replay(file, true) > 0);
    }
}

#[test]
fn regions_lie_inside_folias_where_folia_stays_merged() {
    for file in ["04_bridge.jsonl", "05_dead_threshold.jsonl", "06_history.jsonl", "08_walkers.jsonl"] {
        assert!(replay(file, false) > 0);
    }
}
