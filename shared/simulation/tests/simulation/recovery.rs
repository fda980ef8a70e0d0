use pokea_simulation::recovery::{after_lost_messages, after_outage};

#[test]
fn a_backlog_behind_a_dead_destination_drains_without_being_multiplied() {
    let recovery = after_outage(1_000, Some(r#"["10m", "1h", "1h", "1h"]"#));
    assert!(recovery.is_sound(), "{recovery:#?}");
    assert!(recovery.longest_queue < 100, "{recovery:#?}");
    // A few attempts open the circuit breaker, and then only ten probes go each minute.
    let probes = recovery.outage.seconds.div_ceil(60) as usize * 10;
    assert!(recovery.outage.attempts <= 50 + probes, "{recovery:#?}");
}

#[test]
fn the_sweeper_finds_overdue_events_without_reading_them() {
    let recovery = after_lost_messages(4_000);
    assert!(recovery.is_sound(), "{recovery:#?}");
    assert_eq!(recovery.busiest_round.enqueued, 4_000);
    assert!(recovery.busiest_round.item_calls < 10, "{recovery:#?}");
}
