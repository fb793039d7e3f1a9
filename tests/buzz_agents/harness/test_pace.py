from buzz_agents.harness.output import rate_limits


def sent_in_a_minute(each):
    now, count = 1000.0, 0
    while (now := now + each.reserve(now)) < 1060:
        count += 1
    return count


def test_a_busy_minute_leaves_room_for_the_lease_and_answers_on_buzzs_relay():
    paces = (rate_limits.for_frames(), rate_limits.for_records(), rate_limits.for_typing())
    assert 60 < sum(map(sent_in_a_minute, paces)) <= 120 - 20 - 15


def test_a_few_go_at_once_after_a_quiet_time():
    each = rate_limits.WriteRateLimit(20, burst=2)
    assert [each.reserve(0) for _ in range(5)] == [0, 0, 0, 3, 6]
    assert [each.reserve(600) for _ in range(4)] == [0, 0, 0, 3]
