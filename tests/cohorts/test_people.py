from itertools import chain

import pytest

from admri.cohorts import person_key

PEOPLE = [
    ["002_S_0295", "sub-ADNI002S0295", "002_s_0295 ", "002S0295", "sub-002S0295"],
    ["002_S_10295"],
    ["OAS1_0001", "OAS1_0001_MR1", "OAS1_0001_MR2", "sub-OASIS10001"],
    ["OAS2_0001", "OAS2_0001_MR3", "sub-OAS20001"],
    ["OAS30001", "sub-OAS30001", "OAS30001_MR_d0129"],
    ["1234567", "sub-UKB1234567", "1234567.0"],
    ["IXI012", "sub-IXI012", "IXI012-HH-1211"],
    ["P01", "p 01", "P_01", "SUB-P01", " sub-p01"],
    ["01", "sub-01"],
    ["1"],
    ["001"],
    ["1_11", "1-11"],
    ["11_1"],
    ["subject1"],
    ["Zoë", "ZOE\u0308"],
]


@pytest.mark.parametrize("spellings", PEOPLE, ids=lambda spellings: ascii(spellings[0]))
def test_spellings_of_one_id_share_a_key(spellings):
    key = person_key(spellings[0])
    assert {person_key(spelling) for spelling in [*spellings, key]} == {key}


def test_different_people_have_different_keys():
    assert len(set(map(person_key, chain(*PEOPLE)))) == len(PEOPLE)
