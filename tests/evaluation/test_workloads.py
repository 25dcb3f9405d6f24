from matcher import Matcher
from matcher.evaluation import speed
from matcher.evaluation.workloads import CASES, CHANGED_LIST, POOL, TOP_THREE, generated_samples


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
