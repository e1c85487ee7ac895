# shellcheck shell=bash
# Sourced by the other scripts: finds or fetches what they need on a Debian machine.
#
# PostgreSQL's own packages are only ever unpacked into a private directory, because installing
# them would create a cluster, or upgrade and restart one that exists. Compilers and libraries are
# installed by apt where there is root or sudo, and are unpacked privately too where there isn't.
#
# FUSE_CACHE names the private directory, PG_CONFIG a PostgreSQL to use, and FUSE_PYTHON a Python
# that already has the packages below.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_packages=(gcc make libc6-dev libicu-dev libzstd-dev liblz4-dev libsnappy-dev libssl-dev)
build_packages+=(libdeflate-dev libxxhash-dev zlib1g-dev)
build_packages+=(libcurl4-openssl-dev libavro-dev) # optional for make, but the tests cover them
# The linters are pinned because each release finds something new.
conda_packages=(python=3.12 pytest pytest-xdist=3 psycopg pyarrow python-duckdb sqlalchemy ruff=0.16 mypy=1.20)
pip_packages=(pytest 'pytest-xdist==3.*' 'psycopg[binary]' pyarrow duckdb sqlalchemy 'ruff==0.16.*' 'mypy==1.20.*')

# Under root the server runs as nobody, who can't read root's home or its temporary directory.
if ((EUID == 0)); then
  umask 022
  export TMPDIR=/tmp
  cache=${FUSE_CACHE:-/var/cache/fuse_stream}
elif [[ -w ${HOME:-} ]]; then
  cache=${FUSE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/fuse_stream}
else
  cache=${FUSE_CACHE:-$root/build/cache}
fi
unpacked=$cache/debian

say() { echo "==> $*" >&2; }
die() { echo "${0##*/}: $*" >&2 && exit 1; }

# Runs apt-get or apt-cache on a private index, which any user may update.
private_apt() {
  "$1" -o "Dir::State::Lists=$cache/apt/lists" -o "Dir::Cache=$cache/apt" \
    -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)" "${@:2}"
}

update_private_index() {
  [[ -z ${index_is_fresh:-} ]] || return 0
  mkdir -p "$cache/apt/lists/partial" "$cache/apt/archives/partial"
  private_apt apt-get update -qq >&2 || say "Some package sources did not answer; going on"
  index_is_fresh=1
}

is_installed() { [[ $(dpkg-query -Wf ' ${db:Status-Status}' "$1" 2>/dev/null) == *' installed'* ]]; }

# Extracts packages, without their dependencies and without running their scripts.
unpack() {
  local downloads file
  mkdir -p "$unpacked/packages"
  downloads=$(mktemp -d "$cache/downloads.XXXXXX")
  (cd "$downloads" && private_apt apt-get download -qq "$@") ||
    die "can't download these packages; have them installed and try again: $*"
  for file in "$downloads"/*.deb; do
    dpkg-deb -x "$file" "$unpacked"
    touch "$unpacked/packages/$(dpkg-deb -f "$file" Package)"
  done
  rm -r "$downloads"
  repair_unpacked
}

# Packages refer to each other's files, some of which are now private and some the system's.
repair_unpacked() {
  local link target place
  while read -r link; do
    target=$(readlink "$link")
    [[ $target == /* ]] || target=$(realpath -ms "$(dirname "${link#"$unpacked"}")/$target")
    for place in "$unpacked$target" "$target"; do
      if [[ -e $place ]]; then ln -sfn "$place" "$link" && break; fi
    done
  done < <(find "$unpacked" -xtype l -not -path '*/share/doc/*' -not -path '*/share/man/*')
  find "$unpacked" -name libc.so -type f -exec sed -i 's| /[^ ]*/\(libc_nonshared.a\)| \1|' {} +
}

use_unpacked() {
  local triplet libraries
  [[ -d $unpacked && ${PATH} != *"$unpacked/usr/bin"* ]] || return 0
  triplet=$(uname -m)-linux-gnu
  libraries=$unpacked/usr/lib/$triplet:$unpacked/lib/$triplet
  export PATH=$PATH:$unpacked/usr/bin
  export LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  export LIBRARY_PATH=$libraries${LIBRARY_PATH:+:$LIBRARY_PATH}
  export C_INCLUDE_PATH=$unpacked/usr/include/$triplet:$unpacked/usr/include${C_INCLUDE_PATH:+:$C_INCLUDE_PATH}
}

can_sudo() {
  command -v sudo >/dev/null && { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }; }
}

need_packages() {
  local package missing=() as_root=(env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1)
  if ! command -v apt-get >/dev/null; then
    say "This isn't Debian: assuming that the equivalents of these are installed: $*"
    return
  fi
  for package; do
    is_installed "$package" || [[ -e $unpacked/packages/$package ]] || missing+=("$package")
  done
  if ((${#missing[@]} == 0)); then
    :
  elif ((EUID == 0)) || can_sudo; then
    say "Installing ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get update -qq >&2 || say "Some package sources did not answer; going on"
    "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
  else
    say "No root and no sudo: unpacking ${missing[*]} into $unpacked"
    update_private_index
    # "Inst NAME (" is a new package, and "Inst NAME [" an upgrade, which we can do without.
    mapfile -t missing < <(printf '%s\n' "${missing[@]}" &&
      private_apt apt-get install -s --no-install-recommends "${missing[@]}" |
      awk '$1 == "Inst" && $3 ~ /^\(/ { print $2 }')
    unpack "${missing[@]}"
  fi
  use_unpacked
}

# Is this the pg_config of a supported server that has its headers?
is_usable_postgres() {
  [[ $("$1" --version 2>/dev/null) =~ ^PostgreSQL\ 1[5-8] && -x $("$1" --bindir)/postgres &&
    -e $("$1" --includedir-server)/postgres.h ]]
}

unpack_postgres() {
  local major libraries
  command -v apt-get >/dev/null ||
    die "install PostgreSQL 15 to 18 with its server headers, and set PG_CONFIG to its pg_config"
  update_private_index
  major=$(private_apt apt-cache pkgnames postgresql-server-dev- | grep -oE '1[5-8]$' | sort | tail -n 1) ||
    die "apt offers none of PostgreSQL 15 to 18; install one, and set PG_CONFIG to its pg_config"
  mapfile -t libraries < <(private_apt apt-cache depends "postgresql-$major" "postgresql-client-$major" |
    awk '$1 ~ /Depends:/ && $2 ~ /^lib/ { print $2 }' | sort -u)
  need_packages "${libraries[@]}"
  say "Unpacking PostgreSQL $major into $unpacked"
  unpack "postgresql-$major" "postgresql-client-$major" "postgresql-server-dev-$major"
}

find_postgres() {
  for PG_CONFIG in pg_config "$unpacked"/usr/lib/postgresql/*/bin/pg_config; do
    if is_usable_postgres "$PG_CONFIG"; then return 0; fi
  done
  return 1
}

# Gets all that the build needs, and exports PG_CONFIG.
need_postgres() {
  need_packages "${build_packages[@]}"
  if [[ -n ${PG_CONFIG:-} ]]; then
    is_usable_postgres "$PG_CONFIG" ||
      die "PG_CONFIG=$PG_CONFIG is not a PostgreSQL 15 to 18 with its server and headers"
  elif ! find_postgres; then
    unpack_postgres
    find_postgres || die "the PostgreSQL unpacked into $unpacked doesn't run"
  fi
  export PG_CONFIG
}

postgres_major() { "$PG_CONFIG" --version | grep -oE '[0-9]+' | sed -n 1p; }

# Debian's pg_cron, pgaudit and pg_repack fit only Debian's PostgreSQL. They depend on that package, so
# they are only unpacked, and FUSE_EXTRAS tells scripts/sandbox where their files are. Fails if one
# can't be had.
find_extensions() {
  local name package status=0
  [[ $("$PG_CONFIG" --version) =~ ^PostgreSQL\ ([0-9]+).*Debian ]] || return 0
  export FUSE_EXTRAS=$cache/extensions-${BASH_REMATCH[1]}
  for name in cron pgaudit repack; do
    package=postgresql-${FUSE_EXTRAS##*-}-$name
    [[ -e $FUSE_EXTRAS/packages/$package ]] ||
      { update_private_index && (unpacked=$FUSE_EXTRAS unpack "$package"); } || status=1
  done
  return $status
}

conda_create() { # DIRECTORY PACKAGE...
  micromamba create -y -q -r "$cache/micromamba" -p "$1" -c conda-forge "${@:2}" >&2 ||
    die "micromamba could not install from conda-forge: ${*:2}"
}

# Exports FUSE_PYTHON. Debian 12 has neither pyarrow nor DuckDB.
need_python() {
  local directory
  [[ -z ${FUSE_PYTHON:-} ]] || return 0
  directory=$cache/python-$(cksum <<<"${conda_packages[*]} ${pip_packages[*]}" | cut -d' ' -f1)
  export FUSE_PYTHON=$directory/bin/python
  [[ ! -e $directory/.ready ]] || return 0
  say "Installing pytest, psycopg, SQLAlchemy, pyarrow and DuckDB into $directory"
  rm -rf "$directory"
  if command -v micromamba >/dev/null; then
    conda_create "$directory" "${conda_packages[@]}"
  else
    need_packages python3 python3-pip ca-certificates
    if [[ -e $unpacked/packages/ca-certificates && -z ${PIP_CERT:-} ]]; then
      export PIP_CERT=$unpacked/ca-certificates.crt # installing the package would have made this
      cat "$unpacked"/usr/share/ca-certificates/*/*.crt >"$PIP_CERT"
    fi
    python3 -m venv --without-pip "$directory"
    python3 -m pip --python "$FUSE_PYTHON" install -q "${pip_packages[@]}" >&2 ||
      die "pip failed; set FUSE_PYTHON to a Python that has: ${pip_packages[*]}"
  fi
  touch "$directory/.ready"
}

# Prints the path of a program from conda-forge, in an environment of its own, or fails.
conda_program() { # PROGRAM PACKAGE...
  local directory
  directory=$cache/$1-$(cksum <<<"${*:2}" | cut -d' ' -f1)
  if [[ ! -e $directory/.ready ]]; then
    command -v micromamba >/dev/null || return 1
    say "Installing ${*:2} into $directory"
    rm -rf "$directory"
    (conda_create "$directory" "${@:2}") || return 1
    touch "$directory/.ready"
  fi
  echo "$directory/bin/$1"
}

# Exports FUSE_MINIO, an S3 server, or fails. Debian has none.
find_minio() {
  [[ -n ${FUSE_MINIO:-} ]] || FUSE_MINIO=$(command -v minio || conda_program minio minio-server) || return 1
  export FUSE_MINIO
}

# Exports FUSE_ICEBERG_PYTHON, or fails. conda-forge's pyiceberg needs a later Python than the tests'.
find_pyiceberg() {
  [[ -n ${FUSE_ICEBERG_PYTHON:-} ]] ||
    FUSE_ICEBERG_PYTHON=$(conda_program python python=3.13 pyiceberg pyarrow) || return 1
  export FUSE_ICEBERG_PYTHON
}

# Lets ccache, if it is in use, share objects between this source tree and others.
share_ccache() { export CCACHE_BASEDIR=$1 CCACHE_NOHASHDIR=1; }

# Writes out a commit's files, to be built next.
export_commit() { # COMMIT DIRECTORY
  mkdir -p "$2"
  git -C "$root" archive "$1" | tar -x -C "$2"
  share_ccache "$2"
}

# Builds a release, by default the last. DIRECTORY gets its source, and its stopped sandbox, which
# FUSE_RELEASE_SANDBOX then names.
build_release() { # DIRECTORY [REVISION]
  local revision=${2:-520cf9b} commit # 1.0
  commit=$(git -C "$root" rev-parse -q --verify "$revision^{commit}") || die "'$revision' is not a commit"
  chmod 755 "$1" # the server may run as another user
  export FUSE_RELEASE_SANDBOX=$1/sandbox
  say "Building $revision ($commit)"
  (
    export_commit "$commit" "$1/source"
    SANDBOX=$FUSE_RELEASE_SANDBOX "$1/source/scripts/sandbox" start fsync=off
    SANDBOX=$FUSE_RELEASE_SANDBOX "$1/source/scripts/sandbox" stop
  )
}

# Builds the extension and starts a cluster, with any SETTING=VALUE, that lasts as long as the script.
start_throwaway_cluster() {
  SANDBOX=$(mktemp -d -t fuse-XXXXXX)
  export SANDBOX
  trap '"$root/scripts/sandbox" remove' EXIT
  [[ -n ${SANDBOX_PREBUILT:-}${SANDBOX_SERVER:-} ]] || say "Building for $("$PG_CONFIG" --version)"
  say "Starting a throwaway cluster"
  "$root/scripts/sandbox" start "$@" || { tail -n 20 "$SANDBOX/server.log" 2>/dev/null; exit 1; }
}
