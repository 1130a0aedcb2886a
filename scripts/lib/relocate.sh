# Sourced by the scripts that pack built programs for other machines, inside the environment.

# Prints "NAME PATH" for each of the environment's libraries that the given files load.
environment_libraries() {
  ldd "$@" | awk -v from="$CONDA_PREFIX/" 'index($3, from) == 1 { print $1, $3 }' | sort -u -k1,1
}

# Copies into folder $1 the licences of the packages that own the libraries named after it.
copy_licences() {
  local record package licences
  printf '"lib/%s"\n' "${@:2}" | grep -lFf - "$CONDA_PREFIX"/conda-meta/*.json | while read -r record; do
    package=$(basename "$record" .json)
    licences=$(sed -n 's/^ *"extracted_package_dir": "\(.*\)".*/\1/p' "$record")/info/licenses
    mkdir -p "$1/$package"
    sed -n 's/^ *"license": "\(.*\)".*/\1/p' "$record" >"$1/$package/SPDX"
    [[ ! -d $licences ]] || cp -rL "$licences/." "$1/$package"
    # GCC's libraries install theirs.
    sed -n 's|^ *"\(share/licenses/[^"]*\)".*|\1|p' "$record" |
      xargs -I{} cp -L "$CONDA_PREFIX/{}" "$1/$package"
  done
}

# Copies files of the build folder $1, such as bin/opserve, to folder $2, as a tree that runs from
# anywhere. The environment's libraries come along; the system's and NVIDIA's do not.
copy_relocatable() {
  local built=$1 tree=$2 files=("${@:3}") file name path names=()
  mkdir -p "$tree"/{bin,lib,licenses}
  for file in "${files[@]}"; do
    cp "$built/$file" "$tree/$file"
  done
  while read -r name path; do
    cp -L "$path" "$tree/lib/$name"
    names+=("$name")
  done < <(environment_libraries "${files[@]/#/$tree/}")
  "${STRIP:-strip}" --strip-unneeded "$tree"/bin/* "$tree"/lib/*
  for file in "${files[@]}"; do
    cmake -DFILE="$tree/$file" -P "$ROOT/cmake/relocate.cmake" >/dev/null
  done
  cp "$ROOT/LICENSE" "$tree"
  copy_licences "$tree/licenses" "${names[@]}"
  chmod -R a+rX "$tree"
}

# Copies the given paths under tests/ to folder $1, from which Python can then import them.
copy_test_modules() {
  mkdir -p "$1"
  (cd "$ROOT" && cp -r --parents tests/{,support/}__init__.py "${@:2}" "$1")
}

# Packs folder $1 as the archive $2.
write_archive() {
  mkdir -p "$(dirname "$2")"
  tar -C "$(dirname "$1")" --exclude __pycache__ --sort name --owner 0 --group 0 -czf "$2" \
    "$(basename "$1")"
}
