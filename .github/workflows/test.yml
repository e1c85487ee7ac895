name: test

on:
  push:
    branches: [main]
    tags: ['v*']
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: PostgreSQL ${{ matrix.postgres }}
    runs-on: ubuntu-latest
    # The scripts take their compilers and linters from Debian 12, by name.
    container:
      image: debian:bookworm
      options: --init --shm-size 1g
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        postgres: [15, 16, 17, 18]
    env:
      DEBIAN_FRONTEND: noninteractive
      PG_CONFIG: /usr/lib/postgresql/${{ matrix.postgres }}/bin/pg_config
    steps:
      - name: Install PostgreSQL from its own apt repository
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends ca-certificates ccache git gnupg postgresql-common
          echo 'create_main_cluster = false' >>/etc/postgresql-common/createcluster.conf
          /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y
          apt-get install -y -qq --no-install-recommends postgresql-common-dev \
            postgresql-${{ matrix.postgres }} postgresql-server-dev-${{ matrix.postgres }}
          git config --global --add safe.directory '*'
          echo /usr/lib/ccache >>"$GITHUB_PATH"
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # test-upgrade needs the release tags
      - name: Lint
        if: matrix.postgres == 15
        run: scripts/lint format layers tidy shell python
      - name: Test
        run: WERROR=1 scripts/test
      - name: Test the upgrade
        run: scripts/test-upgrade
      - name: Build and test the packages
        run: scripts/test-package /tmp/packages
      - uses: actions/upload-artifact@v4
        with:
          name: packages-${{ matrix.postgres }}
          path: /tmp/packages
