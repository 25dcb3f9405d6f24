from matcher.models.registry import ARCHITECTURES

# Every architecture, and every ablation once.
VARIANTS = [(arch, None) for arch in ARCHITECTURES]
VARIANTS += [
    (arch, ablation) for arch in ("hybrid", "smn-dynamic", "dua") for ablation in ARCHITECTURES[arch].ablations
]
