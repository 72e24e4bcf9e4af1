from tests.controller.loop.soak import soak


def test_a_week_of_random_faults_breaks_no_promise():
    audit = soak(days=7, often=0.7, rarely=2)
    assert +audit.wrongs == {}
    assert audit.events["trials"] > 50
    assert audit.events["injected breaches"] > 0
