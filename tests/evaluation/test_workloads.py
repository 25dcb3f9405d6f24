from dataclasses import replace

from matcher import Matcher
from matcher.evaluation import speed
from matcher.evaluation.pool_workloads import CONVERSATION, ONE_MESSAGE
from matcher.evaluation.workloads import CASES, CHANGED_LIST, POOL, TOP_THREE, Background, generated_samples
from matcher.runtime.pool.faq.matching import Faq


def test_each_case_finds_the_caches_as_its_name_says():
    loaded, samples = Matcher.load(threads=1), generated_samples(turns=4, candidates=5)[:1]
    cases = (*CASES, CHANGED_LIST, TOP_THREE, POOL)
    *misses, pool = (speed.measure(loaded, samples, case, rounds=1).cache_misses for case in cases)
    # The list, its candidates and the turns; the turns; two of them; the list too; the turns.
    assert misses == [1 + 5 + 4, 4, 2, 1 + 2, 4]
    assert 1 < pool <= 3  # the new messages and the shortlist, but none of its replies


def test_a_changed_list_has_a_fifth_swapped_and_the_rest_in_another_order():
    (sample, *_) = generated_samples()
    changed = sample.requests(CHANGED_LIST)[-1].candidates
    kept = [text for text in changed if text in sample.candidates]
    assert (len(changed), len(kept)) == (100, 80) and kept != sample.candidates[20:]


def test_each_round_is_new_to_an_faq_and_a_conversation_brings_only_its_new_turns(starter, monkeypatch):
    matched, match = [], Faq._match
    monkeypatch.setattr(Faq, "_match", lambda faq, texts: matched.append(len(texts)) or match(faq, texts))
    samples = generated_samples(turns=4, words=12)[:1]
    samples = [replace(samples[0], background=Background(samples[0].candidates[:30], []))]
    for case, new_texts in ((ONE_MESSAGE, [1, 1, 1]), (CONVERSATION, [1, 3, 3])):  # with the user's messages joined
        matched.clear()
        speed.measure(starter, samples, case, rounds=2)
        assert matched[:9] == new_texts * 3
