#!/bin/sh
# Runs an aarch64 agent under qemu, with the real aarch64 wheels, in a fleet with two x86-64 agents,
# and fails unless their probabilities agree within 1e-4.
#
# Usage: scripts/arm_fleet.sh [WORK_FOLDER]
# Needs Debian or Ubuntu on x86-64, qemu-user-static, and covey[dev] in the `python` on PATH.
# It needs no root, and changes nothing outside the work folder.
set -eu
cd "$(dirname "$0")/.."
qemu=$(command -v qemu-aarch64-static) || { echo "Install qemu-user-static." >&2; exit 1; }
mkdir -p "${1:-build/arm}"
work=$(cd "${1:-build/arm}" && pwd)

if [ ! -e "$work/unpacked" ]; then # the distribution's Python for arm64, as Raspberry Pi OS has it
    mkdir -p "$work/apt/lists/partial" "$work/apt/archives/partial"
    : >"$work/apt/status"
    set -- -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1 \
        -o "Dir::State=$work/apt" -o "Dir::State::status=$work/apt/status" -o "Dir::Cache=$work/apt"
    apt-get "$@" update || echo "Going on with the sources that have arm64." >&2
    apt-get "$@" install --yes --download-only --no-install-recommends python3 libstdc++6
    for package in "$work"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$work/root"; done
    touch "$work/unpacked"
fi
# qemu would show the host's /proc/cpuinfo, and onnxruntime crashes on an x86 one. A file in the
# guest's root takes its place, and describes the emulated core, which is a Raspberry Pi 4's.
mkdir -p "$work/root/proc"
for core in $(seq 0 $(($(nproc --all) - 1))); do
    printf '%s\t: %s\n' processor "$core" Features "fp asimd evtstrm crc32 cpuid" \
        "CPU implementer" 0x41 "CPU architecture" 8 "CPU variant" 0x0 "CPU part" 0xd08 \
        "CPU revision" 3
    echo
done >"$work/root/proc/cpuinfo"
printf '#!/bin/sh\nPYTHONPATH="%s" exec "%s" -cpu cortex-a72 -L "%s" "%s" "$@"\n' \
    "$work/site" "$qemu" "$work/root" "$work/root/usr/bin/python3" >"$work/python"
chmod +x "$work/python"

version=$("$work/python" -S -c 'import sys; print("%d.%d" % sys.version_info[:2])')
wheel="$work/covey-$(python -c 'import covey; print(covey.__version__)')+agent-py3-none-any.whl"
python -m covey_server.devices.agent_wheel "$wheel"
rm -rf "$work/site" "$work/fleet"
python -m pip install --quiet --no-warn-conflicts --only-binary=:all: --python-version "$version" \
    --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 \
    --platform manylinux2014_aarch64 --target "$work/site" "${wheel}[agent]"

"$work/python" -c 'from covey_agent.providers import trial; trial("cpu")'
python -m tests.deploy.mixed_fleet "$work/python" "$work/fleet" aarch64
