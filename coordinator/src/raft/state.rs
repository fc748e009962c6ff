//! Everything that follows from the entries applied so far.

use marchland_shared::wire;

use super::{Cut, Machine, Members, View, cuts::Cuts, log::Manifest};
use crate::disk::{Kv, Result, Txn, Writes};

pub struct State<M> {
    machine: M,
    pub rows: Box<dyn Kv>,
    pub members: Members,
    pub index: u64,
    pub term: u64,
    cuts: Cuts,
}

impl<M: Machine> State<M> {
    pub fn new(mut machine: M, snapshot: &Manifest, rows: Box<dyn Kv>) -> Result<Self> {
        machine.restore(&*rows)?;
        let (members, cuts) = (snapshot.members.clone(), Cuts::default());
        Ok(Self { machine, rows, members, index: snapshot.index, term: snapshot.term, cuts })
    }

    pub fn replace(&mut self, snapshot: &Manifest, rows: Box<dyn Kv>) -> Result<()> {
        self.cuts.break_all();
        self.machine.restore(&*rows)?;
        (self.rows, self.members) = (rows, snapshot.members.clone());
        (self.index, self.term) = (snapshot.index, snapshot.term);
        Ok(())
    }

    pub fn apply(&mut self, command: &[u8]) -> Result<M::Reply> {
        let mut txn = Txn::new(&*self.rows);
        let reply = self.machine.apply(self.index, wire::decode(command)?, &*self.rows, &mut txn)?;
        self.write(txn.finish()).map(|()| reply)
    }

    fn write(&mut self, writes: Writes) -> Result<()> {
        self.cuts.before_writing(&*self.rows, &writes)?;
        self.rows.write(writes)
    }

    pub fn view(&self) -> View<'_, M> {
        View { machine: &self.machine, rows: &*self.rows, index: self.index }
    }

    pub fn cut(&mut self) -> Result<Cut> {
        let mut txn = Txn::new(&*self.rows);
        self.machine.flush(&mut txn);
        self.write(txn.finish())?;
        Ok(Cut {
            index: self.index,
            term: self.term,
            members: self.members.clone(),
            cursor: self.cuts.begin(),
        })
    }
}
