# Copy to .github/workflows/bisect.yml, and bisect.sh to ci/. The workflow "Nightly" is yours, and runs ./test.sh.
# That writes its report to junit.xml. If yours writes none, drop --results.
name: Bisect
on:
  workflow_run:
    workflows: [Nightly]
    types: [completed]

permissions:
  actions: read
  contents: read

jobs:
  bisect:
    # Only for a scheduled run, so that no stranger's commit gets here.
    if: github.event.workflow_run.conclusion == 'failure' && github.event.workflow_run.event == 'schedule'
    runs-on: self-hosted # With polysect, gh and your project's tools.
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.workflow_run.head_sha }}
      - id: green
        env:
          GH_TOKEN: ${{ github.token }}
          BRANCH: ${{ github.event.workflow_run.head_branch }}
        run: |
          commit=$(gh run list --workflow Nightly --branch "$BRANCH" --event schedule --status success --limit 1 \
            --json headSha --jq '.[].headSha')
          echo "commit=$commit" >>"$GITHUB_OUTPUT"
      - env:
          GREEN: ${{ steps.green.outputs.commit }}
        run: |
          REPORT=$GITHUB_STEP_SUMMARY ci/bisect.sh "$GREEN" --results junit.xml --on-halt continue --max-time 5h \
            -- ./test.sh
