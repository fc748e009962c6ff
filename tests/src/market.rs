//! The part of the proving ground that has things, tables, topics and instances.

use std::time::Duration;

use marchland::{Class, Index, Table, Topic, prelude::*};
use serde::{Deserialize, Serialize};

pub const MARKET: &Class = &Class::new("market");
const MERCHANT: &Class = &Class::new("merchant");
/// It keeps an instance ticking until that is deleted.
const SHADE: &Class = &Class::new("shade");
/// Apart from the traders' gold, which must add up at every audit. Coin is in letters too.
const COIN: Attr<i64> = Attr::new("coin");
const BIDS: Table<Bid, (EntityId, i64)> = Table::new("bids", |bid| (bid.from, bid.number));
const BY_COIN: Index<Bid, i64> = BIDS.index("by_coin", |bid| bid.coin);
const BIDS_MADE: Attr<i64> = Attr::new("bids");
const SQUARE: Topic<(EntityId, i64)> = Topic::new("square");

pub const MARKETS: [&str; 3] = ["north", "south", "süd 3"];
const CELLAR: Location = Location::new("nether", 24.0, 64.0, 24.0);
pub const EXIT: Location = Location::new("overworld", -160.0, 64.0, 0.0);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bid {
    pub from: EntityId,
    pub number: i64,
    pub coin: i64,
    /// Who gets the coin when the bid is settled.
    pub to: EntityId,
}

#[derive(Serialize, Deserialize)]
pub enum Deal {
    /// Has a merchant bid for this other one every few ticks, or no longer.
    Trade(Option<EntityId>),
    MakeBid(EntityId),
    /// For a market. With `true` it soon settles its highest bid.
    Bid(Bid, bool),
    Settle,
    Pay(i64),
    /// For a location in an instance.
    Haunt,
    Subscribe,
    Say(i64),
    /// Has a player enter a new instance, which lingers for this many seconds.
    Delve(u64),
}

pub fn declare(schema: &mut Schema) {
    schema.topic(SQUARE).thing(MARKET).attr(COIN, 0).table(BIDS).index(BY_COIN);
    schema.class(MERCHANT).attr(COIN, 0).attr(BIDS_MADE, 0).ticks(false);
    schema.class(SHADE).attr(BIDS_MADE, 0);
}

/// `wrap` makes one of the game's messages.
pub fn handle<G: Game>(me: &mut EntityCx<G>, deal: Deal, wrap: fn(Deal) -> G::Message) -> Result {
    match deal {
        Deal::Trade(Some(to)) => me.schedule(me.id(), "bid", Timing::every(7), wrap(Deal::MakeBid(to))),
        Deal::Trade(None) => me.cancel(me.id(), "bid"),
        Deal::MakeBid(to) => {
            let bid = Bid { from: me.id(), number: me.get(BIDS_MADE), coin: me.random(1.0..50.0) as i64, to };
            me.add(COIN, -bid.coin).and(me.add(BIDS_MADE, 1))?;
            let market = MARKET.named(MARKETS[me.random(0.0..3.0) as usize]);
            let settles = me.chance(0.7);
            me.send(market, wrap(Deal::Bid(bid, settles)))?;
            if me.every(10) {
                let cellar = me.create_instance(CELLAR, EXIT, Duration::from_secs(1))?;
                me.send(cellar, wrap(Deal::Haunt))?;
            }
            Ok(())
        }
        Deal::Bid(bid, settles) => {
            me.add(COIN, bid.coin).and(me.put_row(BIDS, &bid))?;
            if settles { me.schedule(me.id(), "", Timing::after(30), wrap(Deal::Settle)) } else { Ok(()) }
        }
        Deal::Settle => {
            let bid = me.rows(BY_COIN, ..)?.next_back().ok_or_else(|| Error::refuse("there is no bid"))??;
            me.remove_row(BIDS, &(bid.from, bid.number))?;
            me.add(COIN, -bid.coin).and(me.send(bid.to, wrap(Deal::Pay(bid.coin))))
        }
        Deal::Pay(coin) => me.add(COIN, coin),
        Deal::Haunt => me.add(BIDS_MADE, 1),
        Deal::Subscribe => me.subscribe(SQUARE),
        Deal::Say(number) => me.publish(SQUARE, &(me.id(), number)),
        // A pen pal that rode in would be left there at a logout, and be deleted with the instance.
        Deal::Delve(_) if me.nearest("penpal", 1.0).is_some() => Ok(()),
        Deal::Delve(seconds) => {
            let cellar = me.create_instance(CELLAR, EXIT, Duration::from_secs(seconds))?;
            me.send(cellar, wrap(Deal::Haunt)).and(me.teleport(cellar))
        }
    }
}

/// Gives an instance one of each kind of content, and a reason to commit all the time.
pub fn haunt<G: Game>(here: &mut PlaceCx<G>, wrap: fn(Deal) -> G::Message) -> Result {
    let shade = here.spawn(Spawn::new(SHADE, here.location()).load_radius(1).velocity(DVec3::X))?;
    here.schedule(shade, "", Timing::every(5), wrap(Deal::Haunt))?;
    here.schedule(here.location(), "", Timing::after(100_000), wrap(Deal::Haunt))?;
    here.load_chunks(1, marchland::Level::Loaded, 100_000)
}
