"""Scientific names for the species codes of North America and Europe."""

import re

# These have NABat's four-letter codes as well as six-letter ones.
_NORTH_AMERICA = {
    "Antrozous": "pallidus",
    "Artibeus": "jamaicensis",
    "Brachyphylla": "cavernarum",
    "Choeronycteris": "mexicana",
    "Corynorhinus": "rafinesquii townsendii",
    "Diphylla": "ecaudata",
    "Eptesicus": "fuscus",
    "Euderma": "maculatum",
    "Eumops": "floridanus perotis underwoodi",
    "Idionycteris": "phyllotis",
    "Lasionycteris": "noctivagans",
    "Lasiurus": "blossevillii borealis cinereus ega frantzii intermedius minor seminolus xanthinus",
    "Leptonycteris": "nivalis yerbabuenae",
    "Macrotus": "californicus",
    "Molossus": "molossus",
    "Mormoops": "megalophylla",
    "Myotis": "auriculus austroriparius californicus ciliolabrum evotis grisescens keenii leibii "
    "lucifugus occultus septentrionalis sodalis thysanodes velifer volans yumanensis",
    "Noctilio": "leporinus",
    "Nycticeius": "humeralis",
    "Nyctinomops": "femorosaccus macrotis",
    "Parastrellus": "hesperus",
    "Perimyotis": "subflavus",
    "Stenoderma": "rufum",
    "Tadarida": "brasiliensis",
}
_EUROPE = {
    "Barbastella": "barbastellus",
    "Eptesicus": "isabellinus nilssonii serotinus",
    "Hypsugo": "savii",
    "Miniopterus": "schreibersii",
    "Myotis": "alcathoe bechsteinii blythii brandtii capaccinii dasycneme daubentonii emarginatus "
    "escalerai myotis mystacinus nattereri",
    "Nyctalus": "lasiopterus leisleri noctula",
    "Pipistrellus": "kuhlii nathusii pipistrellus pygmaeus",
    "Plecotus": "auritus austriacus macrobullaris",
    "Rhinolophus": "blasii euryale ferrumequinum hipposideros mehelyi",
    "Tadarida": "teniotis",
    "Vespertilio": "murinus",
}
_IRREGULAR = {"myar": "Myotis auriculus", "myau": "Myotis austroriparius"}
_MYOTIS_GROUPS = ("mysp", "40kmyo", "myospp", "myospe")
_NO_EPITHET = re.compile("spp?|spec|species|unknown|indet|group|bats?|social|buzz|calls?")
_FREQUENCY_GROUPS = ("25k", "40k", "lowf", "highf", "hilo")


def _by_code(genera: dict[str, str], letters: int) -> dict[str, str]:
    return {
        (genus[:letters] + species[:letters]).lower(): f"{genus} {species}"
        for genus, names in genera.items()
        for species in names.split()
    }


_CODES = _by_code(_NORTH_AMERICA, 2) | _by_code(_NORTH_AMERICA, 3) | _by_code(_EUROPE, 3)
_CODES |= _IRREGULAR
_GENERA = {genus.lower(): genus for genus in _NORTH_AMERICA | _EUROPE}
_NAMES = _CODES | _GENERA | dict.fromkeys(_MYOTIS_GROUPS, "Myotis")


def scientific_name(label: str) -> str | None:
    """The species or genus of a code, a group within one genus, or a name in a known genus."""
    key = " ".join(label.casefold().replace("_", " ").split())
    if key in _NAMES:
        return _NAMES[key]
    if (named := re.fullmatch(r"([a-z]+) ([a-z]+)\.?", key)) and named[1] in _GENERA:
        genus = _GENERA[named[1]]
        return genus if _NO_EPITHET.fullmatch(named[2]) else f"{genus} {named[2]}"
    genera = {name.split()[0] for name in members(label)}
    return genera.pop() if len(genera) == 1 else None


def species_name(label: str) -> str | None:
    """The scientific name, if the label stands for one species."""
    name = scientific_name(label)
    return name if name and " " in name else None


def members(label: str) -> list[str]:
    """The species of a couplet such as EPFULANO or LUSO, and nothing for any other label."""
    key = re.sub(r"[\s/_-]", "", label.casefold())
    key = {"luso": "mylumyso", "lemy": "myevmykemysemyth"}.get(key, key)
    for size in (4, 6):
        codes = [key[at : at + size] for at in range(0, len(key), size)]
        if len(codes) > 1 and all(code in _CODES for code in codes):
            return [_CODES[code] for code in codes]
    return []


def is_frequency_group(label: str) -> bool:
    return label.casefold() in _FREQUENCY_GROUPS


def nabat_code(label: str) -> str:
    """The four-letter code of a North American species' name. Other labels stay as they are."""
    name = scientific_name(label) if " " in label.replace("_", " ") else None
    codes = (code for code, known in _NAMES.items() if known == name and len(code) == 4)
    return next((code.upper() for code in codes), label)
