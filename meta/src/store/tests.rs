use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use trimaran_proto::api::Xattr;
use trimaran_proto::{InodeId, Mode};

use super::records::Inode;
use super::tables::{DirectoryTotals, Entries, EntryName};
use super::{State, Store};

type Model = BTreeMap<(u64, Vec<i8>), u32>;

const NAMES: [&str; 7] = ["a", "ab", "b", "é", "éa", "~", "日本"];

fn signed(name: &str) -> Vec<i8> {
    name.bytes().map(|byte| byte as i8).collect()
}

/// Every inode here has this id. Its count of children is in the model under the empty name.
const DIRECTORY: InodeId = InodeId(0);

fn assert_matches(state: &State, model: &Model) {
    for totals in [state.get_once::<DirectoryTotals>(&DIRECTORY), state.get::<DirectoryTotals>(&DIRECTORY)] {
        assert_eq!(totals.map(|totals| totals.children as u32).as_ref(), model.get(&(DIRECTORY.0, vec![])));
    }
    for parent in InodeId::ROOT.0..state.globals.next_inode.0 {
        let range = (InodeId(parent), EntryName::default())..(InodeId(parent + 1), EntryName::default());
        let found: Vec<_> = state.scan::<Entries>(range).map(|(key, inode)| (signed(&key.1.0), inode.mode.0)).collect();
        let expected = model.range((parent, vec![])..(parent + 1, vec![]));
        assert_eq!(found, expected.map(|(key, mode)| (key.1.clone(), *mode)).collect::<Vec<_>>());
        let start = (InodeId(parent), EntryName::default());
        assert!(state.list(start).map(|(key, inode)| (signed(&key.1.0), inode.mode.0)).eq(found));
        for name in NAMES {
            let found = state.get::<Entries>(&(InodeId(parent), EntryName(name.into())));
            assert_eq!(found.map(|inode| inode.mode.0).as_ref(), model.get(&(parent, signed(name))));
        }
    }
}

fn change_at_random(state: &mut State, model: &mut Model, random: &mut fastrand::Rng) {
    if state.globals.next_inode == InodeId::ROOT || random.u32(..40) == 0 {
        state.globals.next_inode.0 += 1;
    }
    match random.u32(..200) {
        0 => {
            state.delete::<DirectoryTotals>(DIRECTORY);
            model.remove(&(DIRECTORY.0, vec![]));
        }
        1..4 => {
            state.update::<DirectoryTotals, _>(DIRECTORY, |totals| totals.children += 1);
            *model.entry((DIRECTORY.0, vec![])).or_default() += 1;
        }
        _ => {}
    }
    let (parent, name) = (random.u64(InodeId::ROOT.0..state.globals.next_inode.0), NAMES[random.usize(..NAMES.len())]);
    let (key, model_key) = ((InodeId(parent), EntryName(name.into())), (parent, signed(name)));
    match random.u32(..3) {
        0 => {
            state.delete::<Entries>(key);
            model.remove(&model_key);
        }
        1 => {
            state.update::<Entries, _>(key, |inode| inode.mode.0 += 1);
            *model.entry(model_key).or_default() += 1;
        }
        _ => {
            state.put::<Entries>(key, Inode { mode: Mode(7), ..Inode::default() });
            model.insert(model_key, 7);
        }
    }
}

#[test]
fn every_view_keeps_showing_its_own_moment_whatever_is_stored() {
    let dir = tempfile::tempdir().unwrap();
    let (store, _) = Store::open(dir.path(), 1 << 20).unwrap();
    let (mut random, mut model, mut views) = (fastrand::Rng::with_seed(1), Model::new(), Vec::new());
    for step in 0..1500 {
        store.change(|state| change_at_random(state, &mut model, &mut random));
        if random.u32(..60) == 0 {
            drop(store.store_layer(Bytes::new()));
        }
        if step % 50 == 0 {
            assert_matches(&store.view(), &model);
            views.push((store.view(), model.clone()));
        }
    }
    store.store_layer(Bytes::new()).blocking_recv().unwrap();
    views.iter().for_each(|(view, model)| assert_matches(view, model));
}

#[test]
fn a_checkpoint_moves_the_state_and_damage_to_it_is_noticed() {
    let (from, to) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (source, _) = Store::open(from.path(), 1 << 20).unwrap();
    let (mut random, mut model) = (fastrand::Rng::with_seed(2), Model::new());
    source.change(|state| (0..2000).for_each(|_| change_at_random(state, &mut model, &mut random)));
    drop(source.store_layer("position".into()));
    let checkpoint = Arc::new(source.checkpoint().blocking_recv().unwrap().unwrap());
    assert_eq!(checkpoint.verify().unwrap(), "position");

    let (target, _) = Store::open(to.path(), 1 << 20).unwrap();
    target.install(checkpoint.clone()).blocking_recv().unwrap().unwrap();
    assert_matches(&target.view(), &model);

    let (name, _) = checkpoint.files().unwrap().into_iter().find(|(name, _)| name.ends_with(".sst")).unwrap();
    let table = checkpoint.dir().join(name);
    let sound = std::fs::read(&table).unwrap();
    let mut flipped = sound.clone();
    flipped[200] ^= 1;
    // It is a link to the store's own file.
    std::fs::remove_file(&table).unwrap();
    assert!(checkpoint.verify().is_err());
    for (bytes, is_sound) in [(&flipped[..], false), (&sound[..sound.len() - 1], false), (&sound[..], true)] {
        std::fs::write(&table, bytes).unwrap();
        assert_eq!(checkpoint.verify().is_ok(), is_sound);
    }
}

#[test]
fn a_stored_directory_lists_whole_at_every_length_around_a_page() {
    let dir = tempfile::tempdir().unwrap();
    let (store, _) = Store::open(dir.path(), 1 << 20).unwrap();
    let key = |length: u64, number: u64| (InodeId(length), EntryName(format!("{number:05}").into()));
    let lengths = [1023, 1024, 1025, 2047, 2048];
    for length in lengths {
        store
            .change(|state| (0..length).for_each(|number| state.put::<Entries>(key(length, number), Inode::default())));
    }
    store.store_layer(Bytes::new()).blocking_recv().unwrap();
    for length in lengths.repeat(2) {
        assert!(
            store.view().list(key(length, 0)).map(|(key, _)| key).eq((0..length).map(|number| key(length, number)))
        );
    }
}

#[test]
fn the_caches_let_go_of_inodes_with_large_attributes() {
    let dir = tempfile::tempdir().unwrap();
    let (store, _) = Store::open(dir.path(), 1 << 20).unwrap();
    let xattr = Xattr { value: Some(vec![0; 1 << 19].into()), ..Xattr::default() };
    let inode = Arc::new(Inode::default().with_extras(|extras| extras.xattrs.push(xattr)));
    let keys = || (0..400).map(|number| (InodeId(number), EntryName("a".into())));
    store.change(|state| keys().for_each(|key| state.put::<Entries>(key, inode.clone())));
    store.store_layer(Bytes::new()).blocking_recv().unwrap();

    let view = store.view();
    let got: Vec<_> = keys().map(|key| Arc::downgrade(&view.get::<Entries>(&key).unwrap())).collect();
    let listed: Vec<_> = keys().map(|key| Arc::downgrade(&view.list(key).next().unwrap().1)).collect();
    for inodes in [got, listed] {
        let mib_kept = inodes.iter().filter(|inode| inode.strong_count() > 0).count() / 2;
        assert!(mib_kept < 100, "{mib_kept} MiB of 200 are cached");
    }
}
