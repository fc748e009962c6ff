//! A market that every hero can reach from anywhere. An item or a price is always in one place: a bag, a message or a row.

use marchland::{Class, Index, Table, Thing, prelude::*};

use crate::{items, model::*};

const MARKET: &Class = &Class::new("market");
const LISTED: Attr<i64> = Attr::new("listed");
pub const LISTINGS: Table<Listing, i64> = Table::new("listings", |listing| listing.id);
const BY_PRICE: Index<Listing, (Item, u32)> =
    LISTINGS.index("by_price", |listing| (listing.item, listing.price));

pub fn declare(schema: &mut Schema) {
    schema.thing(MARKET).attr(LISTED, 0).table(LISTINGS).index(BY_PRICE);
}

pub fn the_market() -> Thing {
    MARKET.named("camp")
}

pub fn sell(me: &mut Me, item: Item, price: u32) -> Result {
    items::spend(me, item)?;
    me.send(the_market(), Msg::List { seller: me.id(), item, price })
}

pub fn buy(me: &mut Me, listing: i64, paid: u32) -> Result {
    items::pay(me, paid)?;
    me.send(the_market(), Msg::Buy { buyer: me.id(), listing, paid })
}

pub fn list(market: &mut Me, seller: EntityId, item: Item, price: u32) -> Result {
    market.add(LISTED, 1)?;
    market.put_row(LISTINGS, &Listing { id: market.get(LISTED), seller, item, price })
}

/// A seller who is offline is paid at the next login.
pub fn settle(market: &mut Me, buyer: EntityId, id: i64, paid: u32) -> Result {
    let Some(Listing { seller, item, .. }) =
        market.row(LISTINGS, &id)?.filter(|listing| listing.price == paid)
    else {
        market.send(buyer, Msg::Pay(paid.into()))?;
        return market.tell_player(buyer, news("That is not for sale at that price."));
    };
    market.remove_row(LISTINGS, &id)?;
    market.send(buyer, Msg::Deliver(item))?;
    market.send(seller, Msg::Pay(paid.into()))?;
    market.tell_player(seller, news(format!("Your {} sold for {paid} gold.", item.name())))?;
    market.emit(
        "purchase",
        serde_json::json!({ "buyer": buyer, "seller": seller, "item": item, "price": paid }),
    )
}

pub fn show(market: &mut Me, hero: EntityId, item: Item) -> Result {
    let listings = market.rows(BY_PRICE, (item, 0)..=(item, u32::MAX))?.take(10).collect::<Result<_>>()?;
    market.tell_player(hero, Notice::Listings { listings })
}
