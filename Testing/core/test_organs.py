import pytest

from igrt.core.organ_vocabulary import VOCABULARIES
from igrt.core.organs import get_match_key, get_standard_name


@pytest.mark.parametrize(
    "name", ["Parotid_L", "Parotid-Lt", "L parotid", "LT_PAROTID", "Left Parotid", " parotid gland (left) ", "ParotidL"]
)
def test_get_standard_name_recognises_alias(name):
    assert get_standard_name(name) == "Parotid_L"


@pytest.mark.parametrize(
    "name", ["Parotid_L-PTV", "Parotid_L_PRV", "Parotids", "Parotid_L+3", "Parotid_R", "zParotid_L"]
)
def test_get_match_key_distinguishes_related_structures(name):
    assert get_match_key(name) != get_match_key("Parotid_L")


def test_get_match_key_ignores_formatting():
    assert get_match_key("PTV 70") == get_match_key("ptv_70")


def test_get_match_key_distinguishes_signs():
    assert get_match_key("Body-PTV") != get_match_key("Body+PTV")


@pytest.mark.parametrize(
    ("left", "right", "organ"),
    [
        ("Parotis li", "Parotis re.", "Parotid"),
        ("Gl. parotis sin", "Gl. parotidea dxt", "Parotid"),
        ("linke Ohrspeicheldrüse", "Ohrspeicheldruese_rechts", "Parotid"),
        ("ParotisLi", "RE_PAROTIS", "Parotid"),
        ("Parotide G", "Glande parotide droite", "Parotid"),
        ("Parótida izq.", "PARO\u0301TIDA_D", "Parotid"),
        ("Parótida E", "Parotida direita", "Parotid"),
        ("Parotide sx", "Ghiandola parotide DX", "Parotid"),
        ("Parotis vänster", "Parotis høyre", "Parotid"),
        ("Ślinianka przyuszna lewa", "Przyusznica_P", "Parotid"),
        ("Œil gauche", "oeil_D", "Eye"),
        ("Riñón izquierdo", "Rechternier", "Kidney"),
        ("PŁUCO LEWE", "Poumon Dt", "Lung"),
    ],
)
def test_get_standard_name_recognises_european_sides(left, right, organ):
    assert (get_standard_name(left), get_standard_name(right)) == (f"{organ}_L", f"{organ}_R")


@pytest.mark.parametrize("name", ["Rückenmark", "Moelle épinière", "Médula espinal", "Midollo", "Spinal Cord"])
def test_get_standard_name_recognises_unpaired_organ(name):
    assert get_standard_name(name) == "SpinalCord"


@pytest.mark.parametrize(
    "name",
    [
        *("Parotid G", "G. parotide", "Parotida I", "Parotide S", "Parotid_D", "Parotid P", "Pulmón LI"),
        *("Parotides", "Parotider", "Lunger", "Parotis li re", "L Parotid R", "Parotis li PRV", "Medulla", "Gland", ""),
    ],
)
def test_get_standard_name_rejects_ambiguous_name(name):
    assert get_standard_name(name) is None


def test_side_words_have_one_meaning_across_languages():
    left = {word for each in VOCABULARIES.values() for word in f"{each.left} {each.left_codes}".split()}
    right = {word for each in VOCABULARIES.values() for word in f"{each.right} {each.right_codes}".split()}
    assert not left & right
