# Save as .github/workflows/nightly.yml. Run it by hand with the box ticked to record the first baseline,
# and later to accept the present failures.
name: Nightly toolchain regression

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: Take the present failures into the baseline
        type: boolean
        default: false

permissions:
  contents: read

# Two runs at once would each save their own store.
concurrency: nnbisect-nightly

jobs:
  regress:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          lfs: true
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install nnbisect and the newest toolchain
        run: |
          # NNBISECT is a repository variable: the path or URL of nnbisect's wheel or checkout.
          pip install "${NNBISECT:?set the repository variable NNBISECT}"
          python -m venv venv
          venv/bin/pip install --upgrade onnxruntime
        env:
          NNBISECT: ${{ vars.NNBISECT }}
      - uses: actions/cache/restore@v4
        with:
          path: nightly
          key: nnbisect-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: nnbisect-
      - name: Run the suite
        timeout-minutes: 330
        run: |
          # GitHub drops caches. A run without the store would take every failure as known, and be green.
          # So would one with the store of a first run that was cut short, which has no summary.json.
          if ! [ -f nightly/results.sqlite -a -f nightly/summary.json ] && [ -z "$ACCEPT" ]; then
            echo "::error::The cache holds no baseline. To record one, run this workflow by hand with the box ticked."
            exit 1
          fi
          rm -f nightly/summary.md nightly/junit.xml
          nnbisect regress suite.toml -o nightly -j 2 ${ACCEPT:+--accept}
        env:
          ACCEPT: ${{ inputs.accept && 'yes' || '' }}
      # Also after a red or cancelled run: it holds the repros, and what is needed to resume.
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: nightly
          key: nnbisect-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Show the summary
        if: always()
        run: if [ -f nightly/summary.md ]; then cat nightly/summary.md >> "$GITHUB_STEP_SUMMARY"; fi
      # The page and the summaries hold model names and logs: mind who can read this repository.
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: nightly
          path: |
            nightly/index.html
            nightly/summary.*
            nightly/junit.xml
            nightly/causes/*/repro*
