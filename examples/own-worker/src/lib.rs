//! Gives a customer a point for each whole unit paid, and a voucher at each hundred points.

use pokea_delivery::{Context, Effect, Failure, Handler, Handlers, Incoming, async_trait};
use serde::{Deserialize, Serialize};

const POINTS_FOR_A_VOUCHER: u64 = 100;

/// The handlers that both the worker and the command run with.
pub fn handlers() -> Handlers {
    Handlers::builtin().with("loyalty", Loyalty)
}

struct Loyalty;

#[derive(Deserialize)]
struct Settings {
    vouchers_to: String,
}

#[derive(Serialize)]
struct Voucher<'a> {
    customer: &'a str,
    count: u64,
}

#[async_trait]
impl Handler for Loyalty {
    async fn handle(&self, event: &Incoming<'_>, cx: &mut Context<'_>) -> Result<(), Failure> {
        let Some(customer) = event.field("/data/object/customer") else { return Ok(()) };
        let cents = event.field("/data/object/amount").and_then(|text| text.parse::<u64>().ok());
        let cents = cents.ok_or_else(|| Failure::new("no_amount"))?;

        // Adding is safe here: the sum commits with the event's "done" mark, or not at all.
        let record = format!("points:{customer}");
        let before: u64 = cx.get(&record).await?.unwrap_or(0);
        let after = before + cents / 100;
        cx.put(&record, &after).await?;

        let earned = after / POINTS_FOR_A_VOUCHER;
        let count = earned - before / POINTS_FOR_A_VOUCHER;
        if count > 0 {
            let Settings { vouchers_to } = event.settings()?;
            cx.emit(Effect {
                name: &format!("voucher:{customer}:{earned}"),
                to: &vouchers_to,
                event_type: "voucher.earned",
                body: Voucher { customer: &customer, count },
            })
            .await?;
        }
        Ok(())
    }
}
