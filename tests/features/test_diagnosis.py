from tests.support.encoding import Encoded, as_json


def test_a_misspelt_target_is_named_with_the_fields_seen():
    survey = Encoded(target="prcie").dicts([{"area": 1, "Price": 2}]).survey
    assert survey.nothing_learned() == (
        "Nothing could be learned: no row has the field 'prcie' that --target names (did you mean 'Price'?); "
        "the fields seen are 'area', 'Price'."
    )


def test_the_commonest_cause_is_given():
    survey = Encoded().records([b"{", b"\0\0\0\0\1\2a", b"\0\0\0\0\1\2b"]).survey
    assert "2 of 3 rejected because it looks like Avro or Protobuf" in survey.nothing_learned()


def test_named_fields_that_never_appear_get_near_spellings():
    options = {"features": ("temp", "area", "after.rooms"), "categorical": ("zzz",), "ignore": ("sensor",)}
    survey = (
        Encoded(**options).records(as_json([{"sensor": {"temp": 1}, "area": 1, "rooms": 1, "y": 1}])).survey
    )
    assert survey.absent_fields() == [
        "No row has had the field 'temp' that --features names (did you mean 'sensor.temp'?).",
        "No row has had the field 'after.rooms' that --features names (did you mean 'rooms'?).",
        "No row has had the field 'zzz' that --categorical names.",
    ]


def test_fields_that_made_no_term_are_listed():
    encoded = Encoded(ignore=("note",)).dicts([{"id": f"a{n}", "x": n, "note": "", "y": 1} for n in range(5)])
    assert ": 'id'." in encoded.survey.unused_fields([encoded.encoder])


def test_a_field_that_the_log_has_named_is_not_listed_again():
    encoded = Encoded().dicts([{"id": f"a{n}", "y": 1} for n in range(50)])
    assert encoded.survey.unused_fields([]) is None


def test_a_field_beyond_the_cap_is_not_called_empty():
    encoded = Encoded(max_terms=1).dicts([{"area": n, "rooms": n, "y": 1} for n in range(5)])
    assert "full at --max-terms 1: 'rooms'; raise it" in encoded.survey.unused_fields([encoded.encoder])
