def test_the_garbage_collector_need_not_walk_through_cached_texts(starter):
    starter.score("hello", ["one"])
    gc.collect()
    before = len(gc.get_objects())
    for number in range(100):
        starter.score([f"message {number} {place}" for place in range(9)], ["one"])
    gc.collect(), gc.collect()  # a tuple is let go only after those in it
    assert len(gc.get_objects()) - before < 400
