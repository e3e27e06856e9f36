#!/usr/bin/env bash
# Builds the packages into dist/, and installs each in a new environment outside the checkout.
# For x86-64 Debian or Ubuntu, with qemu-user and g++-aarch64-linux-gnu. Arguments name the checks to run.
set -euo pipefail
root="$(cd "$(dirname "$0")/../.." && pwd)"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH

fresh() { # NAME REQUIREMENT...
  python3 -m venv --clear "$work/$1"
  "$root/.venv/bin/pip" --python "$work/$1/bin/python" install --quiet "${@:2}"
}
main_job() { "$work/$1/bin/python" "$root/tests/packaging/main_job.py"; }
the_wheel() { echo "$root"/dist/*manylinux*.whl; }
torch="$(grep -om1 'torch==[0-9.]*' "$root/pyproject.toml")"

build() {
  fresh tools build auditwheel patchelf
  rm -rf "$root/dist"
  tools/bin/python -m build --outdir "$root/dist" "$root" >build.log || { cat build.log; false; }
  PATH="$work/tools/bin:$PATH" auditwheel repair --wheel-dir "$root/dist" "$root"/dist/*-linux_*.whl
  rm "$root"/dist/*-linux_*.whl
}
wheel() { fresh wheel "$(the_wheel)" && main_job wheel; }
sdist() { fresh sdist "$root"/dist/*.tar.gz && main_job sdist; }
checkout() { fresh checkout "git+file://$root" && main_job checkout; }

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

oldest() { # The floor of each dependency and extra.
  local floors
  floors="$(sed -n '/^dependencies/,/^\[project.scripts/p' "$root/pyproject.toml" | grep -oP '[\w\[\],-]+>=[\d.]+' | sed 's/>=/==/')"
  # shellcheck disable=SC2086
  fresh oldest "$(the_wheel)" $floors pytest faiss-cpu fastapi 'implicit==0.7.*' playwright polars uvicorn
  (cd "$root" && "$work/oldest/bin/python" -m pytest --quiet -p no:cacheprovider -W default)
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
    --platform manylinux2014_aarch64 numpy scipy pandas pytest safetensors tqdm pooch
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

for check in ${*:-build wheel sdist checkout neighbours nehalem oldest aarch64}; do
  echo "== $check"
  $check
done
