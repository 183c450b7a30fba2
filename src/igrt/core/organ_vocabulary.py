"""The words for organs and sides in structure names, by language."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Vocabulary:
    """Each string lists alternatives, separated by spaces. Hyphens join the words of one alternative."""

    left: str
    right: str
    organs: Mapping[str, str]
    """By TG-263 name, without a side or the word for "gland"."""
    left_codes: str = ""
    right_codes: str = ""
    """Codes have other meanings in other languages, so they apply only to this language's organ words.

    Codes of two letters also apply to the international organ words.
    """


GLAND_WORDS = "gl gld glnd gland glande glandula ghiandola gh klier slinianka gruczoł"
ARTICLES = "de del della du"

INTERNATIONAL = Vocabulary(
    left="l lt lft left sin sinister sinistra sinistrum",
    right="r rt rgt right dx dex dxt dext dexter dextra dextrum",
    organs={
        "Parotid": "parotid parotis parotidea",
        "Glnd_Submand": "submand submandibular submandibularis smg",
        "Glnd_Lacrimal": "lacrimal lacrimalis",
        "OpticNrv": "optic-nrv optic-nerve opticus n-opticus nervus-opticus",
        "Cochlea": "cochlea",
        "Eye": "eye bulbus-oculi",
        "Lens": "lens",
        "Lung": "lung pulmo",
        "Kidney": "kidney",
        "BrachialPlex": "brachial-plex brachial-plexus plexus-brachialis",
        "Brainstem": "brainstem",
        "SpinalCord": "spinal-cord cord myelon medulla-spinalis",
        "Bone_Mandible": "bone-mandible mandible mandibula",
        "Larynx": "larynx",
        "Esophagus": "esophagus oesophagus",
        "Cavity_Oral": "cavity-oral oral-cavity cavum-oris",
        "Glnd_Thyroid": "thyroid thyroidea thyreoidea",
        "OpticChiasm": "optic-chiasm chiasm chiasma chiasma-opticum",
    },
)

# I (izquierda) and S (sinistra) are omitted: they also abbreviate ipsilateral, inferior, superior and superficial.
VOCABULARIES = {
    "international": INTERNATIONAL,
    "German": Vocabulary(
        left="links linke linker linkes lks",
        right="rechts rechte rechter rechtes",
        left_codes="li",
        right_codes="re",
        organs={
            "Parotid": "ohrspeicheldrüse",
            "Glnd_Submand": "unterkieferspeicheldrüse unterkieferdrüse",
            "Glnd_Lacrimal": "tränendrüse",
            "OpticNrv": "sehnerv optikus",
            "Cochlea": "kochlea",
            "Eye": "auge",
            "Lens": "linse augenlinse",
            "Lung": "lunge",
            "Kidney": "niere",
            "Brainstem": "hirnstamm",
            "SpinalCord": "rückenmark",
            "Bone_Mandible": "unterkiefer",
            "Larynx": "kehlkopf",
            "Esophagus": "ösophagus speiseröhre",
            "Cavity_Oral": "mundhöhle",
            "Glnd_Thyroid": "schilddrüse",
        },
    ),
    "Dutch": Vocabulary(
        left="links linker",
        right="rechts rechter",
        left_codes="li",
        right_codes="re",
        organs={
            "Parotid": "oorspeekselklier",
            "Glnd_Lacrimal": "traanklier",
            "OpticNrv": "oogzenuw",
            "Eye": "oog",
            "Lens": "ooglens",
            "Lung": "long",
            "Kidney": "nier",
            "Brainstem": "hersenstam",
            "SpinalCord": "ruggenmerg myelum",
            "Bone_Mandible": "onderkaak",
            "Esophagus": "slokdarm oesofagus",
            "Cavity_Oral": "mondholte",
            "Glnd_Thyroid": "schildklier",
        },
    ),
    "French": Vocabulary(
        left="gauche gche gch",
        right="droite droit dte drt",
        left_codes="g",
        right_codes="d dt",
        organs={
            "Parotid": "parotide",
            "Glnd_Submand": "sous-maxillaire sous-max sous-mandibulaire submandibulaire",
            "Glnd_Lacrimal": "lacrymale",
            "OpticNrv": "nerf-optique",
            "Cochlea": "cochlée",
            "Eye": "œil",
            "Lens": "cristallin",
            "Lung": "poumon",
            "Kidney": "rein",
            "BrachialPlex": "plexus-brachial",
            "Brainstem": "tronc-cérébral",
            "SpinalCord": "moelle moelle-épinière",
            "Bone_Mandible": "mandibule",
            "Esophagus": "œsophage",
            "Cavity_Oral": "cavité-buccale cavité-orale",
            "Glnd_Thyroid": "thyroïde",
            "OpticChiasm": "chiasma-optique",
        },
    ),
    "Spanish": Vocabulary(
        left="izquierda izquierdo izq izqda izqdo izda izdo",
        right="derecha derecho der dcha dcho dch",
        left_codes="iz",
        right_codes="d",
        organs={
            "Parotid": "parótida",
            "Glnd_Submand": "submaxilar",
            "Glnd_Lacrimal": "lagrimal",
            "OpticNrv": "nervio-óptico",
            "Cochlea": "cóclea",
            "Eye": "ojo",
            "Lens": "cristalino",
            "Lung": "pulmón",
            "Kidney": "riñón",
            "BrachialPlex": "plexo-braquial",
            "Brainstem": "tronco-cerebral tronco-encefálico tronco-encéfalo",
            "SpinalCord": "médula médula-espinal",
            "Larynx": "laringe",
            "Esophagus": "esófago",
            "Cavity_Oral": "cavidad-oral",
            "Glnd_Thyroid": "tiroides",
            "OpticChiasm": "quiasma quiasma-óptico",
        },
    ),
    "Portuguese": Vocabulary(
        left="esquerda esquerdo esq",
        right="direita direito dir dta dto",
        left_codes="e",
        right_codes="d",
        organs={
            "Parotid": "parótida",
            "Glnd_Submand": "submaxilar",
            "OpticNrv": "nervo-óptico nervo-ótico",
            "Cochlea": "cóclea",
            "Eye": "olho",
            "Lens": "cristalino",
            "Lung": "pulmão",
            "Kidney": "rim",
            "BrachialPlex": "plexo-braquial",
            "SpinalCord": "medula-espinhal",
            "Cavity_Oral": "cavidade-oral",
            "Glnd_Thyroid": "tireoide tiroide",
        },
    ),
    "Italian": Vocabulary(
        left="sinistra sinistro sx",
        right="destra destro dx",
        left_codes="sn",
        right_codes="ds",
        organs={
            "Parotid": "parotide",
            "Glnd_Submand": "sottomandibolare sottomascellare",
            "Glnd_Lacrimal": "lacrimale",
            "OpticNrv": "nervo-ottico",
            "Cochlea": "coclea",
            "Eye": "occhio",
            "Lens": "cristallino",
            "Lung": "polmone",
            "Kidney": "rene",
            "BrachialPlex": "plesso-brachiale",
            "SpinalCord": "midollo midollo-spinale",
            "Bone_Mandible": "mandibola",
            "Cavity_Oral": "cavità-orale cavo-orale",
            "OpticChiasm": "chiasma-ottico",
        },
    ),
    "Danish, Norwegian and Swedish": Vocabulary(
        left="venstre vänster",
        right="højre høyre höger",
        organs={
            "OpticNrv": "synnerv synsnerve",
            "Eye": "øje øye öga",
            "Lens": "lins linse",
            "Lung": "lunge lunga",
            "Kidney": "nyre njure",
            "Brainstem": "hjernestamme hjärnstam",
            "SpinalCord": "rygmarv ryggmarg ryggmärg",
        },
    ),
    "Polish": Vocabulary(
        left="lewa lewy lewe",
        right="prawa prawy prawe",
        right_codes="p",
        organs={
            "Parotid": "przyusznica przyuszna",
            "Glnd_Submand": "podżuchwowa",
            "OpticNrv": "nerw-wzrokowy",
            "Cochlea": "ślimak",
            "Eye": "oko",
            "Lens": "soczewka",
            "Lung": "płuco",
            "Kidney": "nerka",
            "Brainstem": "pień-mózgu",
            "SpinalCord": "rdzeń rdzeń-kręgowy",
            "Bone_Mandible": "żuchwa",
            "Larynx": "krtań",
            "Esophagus": "przełyk",
            "Cavity_Oral": "jama-ustna",
            "Glnd_Thyroid": "tarczyca",
        },
    ),
}
