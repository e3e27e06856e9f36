#!/usr/bin/env bash
# Builds the packages into dist/, and installs each in a new environment outside the checkout.
# For x86-64 Debian or Ubuntu, with clang, libomp-dev, micromamba, qemu-user and g++-aarch64-linux-gnu.
# Arguments name the checks to run.
set -euo pipefail
root="$(cd "$(dirname "$0")/../.." && pwd)"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH

install() { "$root/.venv/bin/pip" --python "$work/$1/bin/python" install --quiet "${@:2}"; } # NAME REQUIREMENT...
fresh() {
  python3 -m venv --clear "$work/$1"
  install "$@"
}
from_conda_forge() { micromamba create --yes --quiet --prefix "$work/$1" --channel conda-forge "python=$2"; }
main_job() (
  cd "$(mktemp -d -p "$work")"
  "$work/$1/bin/python" "$root/tests/packaging/main_job.py"
  install "$1" 'kithrec[serve]' # It is installed, so this adds only the extra.
  "$work/$1/bin/python" "$root/tests/packaging/serving_job.py"
)
all_tests() { (cd "$root" && PATH="$work/$1/bin:$PATH" python -m pytest --quiet -p no:cacheprovider "${@:2}"); }
test_group() { python3 -c "import tomllib; print(*tomllib.load(open(0, 'rb'))['dependency-groups']['test'], sep='\n')" <"$root/pyproject.toml"; }
the_wheel() { echo "$root"/dist/*manylinux*.whl; }
torch="$(test_group | grep '^torch')"

build() {
  fresh tools build auditwheel patchelf
  rm -rf "$root/dist"
  tools/bin/python -m build --outdir "$root/dist" "$root" >build.log || { cat build.log; false; }
  PATH="$work/tools/bin:$PATH" auditwheel repair --wheel-dir "$root/dist" "$root"/dist/*-linux_*.whl
  rm "$root"/dist/*-linux_*.whl
}
wheel() { fresh wheel "$(the_wheel)"; main_job wheel; }
sdist() { fresh sdist "$root"/dist/*.tar.gz; main_job sdist; }
checkout() { fresh checkout "git+file://$root"; main_job checkout; }

neighbours() { # Each of these brings an OpenMP runtime of its own.
  fresh neighbours "$(the_wheel)" "$torch" scikit-learn
  local own='import kithrec as kr; print(kr.WMF(threads=2, random_state=0).fit(kr.datasets.synthetic(random_state=0)).fit_id_)'
  local others='import torch, sklearn.cluster as c; x = torch.rand(999, 999); c.KMeans(3).fit((x @ x).numpy())'
  neighbours/bin/python -c "$own; $others; $own" >ids
  neighbours/bin/python -c "$others; $own; $others" >>ids
  [[ $(wc -l <ids) == 3 && $(sort -u ids | wc -l) == 1 ]]
}

nehalem() {
  fresh nehalem "$(the_wheel)" 'duckdb<2'
  qemu-x86_64 -cpu Nehalem nehalem/bin/python "$root/tests/packaging/main_job.py" generic
}

oldest() { # Python, and the floor of each dependency and extra.
  from_conda_forge oldest 3.11
  sed -n '/^dependencies/,/^\[project.scripts/p' "$root/pyproject.toml" | grep -oP '[\w\[\],-]+>=[\d.]+' | sed 's/>=/==/' >floors.txt
  test_group | grep -v '^torch' >tools.txt
  install oldest "$(the_wheel)" -r floors.txt -r tools.txt
  all_tests oldest -W default
}

newest() { # Built with Clang. PyTorch and implicit have no small wheels for this Python.
  from_conda_forge newest 3.15
  test_group | grep -v '^torch\|^implicit' >tools.txt
  CXX=clang++ install newest "$root" -Ccmake.define.KITHREC_WERROR=ON -r tools.txt
  all_tests newest --ignore-glob '*nvdm*' --ignore-glob '*test_implicit*' -k 'not nvdm and not torch'
}

aarch64() {
  local python machine=aarch64-linux-gnu
  python="python$(python3 -c 'import sysconfig; print(sysconfig.get_python_version())')"
  mkdir -p apt/lists/partial apt/archives/partial
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=root
    -o Dir::State="$work/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$work/apt" -o APT::Update::Post-Invoke=)
  "${apt[@]}" update
  "${apt[@]}" install --yes --download-only --no-install-recommends "$python" "lib$python-dev" libgomp1 libstdc++6
  for package in apt/archives/*.deb; do dpkg-deb --extract "$package" arm; done
  "$root/.venv/bin/pip" install --quiet --target site --only-binary :all: --platform manylinux_2_28_aarch64 \
    --platform manylinux2014_aarch64 narwhals numpy scipy pandas pytest safetensors tqdm pooch
  cp -r "$root/python/kithrec" site
  PATH="$root/.venv/bin:$PATH" cmake -S "$root" -B cross -G Ninja -DCMAKE_BUILD_TYPE=Release -DKITHREC_WERROR=ON \
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=$machine-g++ \
    -DCMAKE_CXX_FLAGS="-idirafter $work/arm/usr/include" -DPython_INCLUDE_DIR="$work/arm/usr/include/$python" \
    -DPython_EXECUTABLE="$root/.venv/bin/python" -Dpybind11_DIR="$("$root/.venv/bin/python" -m pybind11 --cmakedir)" >/dev/null
  "$root/.venv/bin/cmake" --build cross
  for module in _cpu _generic; do cp cross/$module.*so site/kithrec/_native/$module.so; done
  # The test left out starts another Python, which qemu cannot.
  (cd "$root" && PYTHONPATH="$work/site" qemu-aarch64 -cpu cortex-a72 -L "$work/arm" "$work/arm/usr/bin/$python" \
    -m pytest --quiet -p no:cacheprovider tests/native -k "not the_environment")
}

for check in ${*:-build wheel sdist checkout neighbours nehalem oldest newest aarch64}; do
  echo "== $check"
  $check
done
