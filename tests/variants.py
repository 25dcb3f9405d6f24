from matcher.models.config import ABLATIONS

# Every architecture, and every ablation once.
VARIANTS = [(arch, None) for arch in ABLATIONS]
VARIANTS += [(arch, ablation) for arch in ("hybrid", "smn-dynamic", "dua") for ablation in ABLATIONS[arch]]
