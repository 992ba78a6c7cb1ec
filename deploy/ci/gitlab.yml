# Add to .gitlab-ci.yml, and copy bisect.sh to ci/. The runner needs polysect and your project's tools.
# ./test.sh writes its report to junit.xml. If yours writes none, drop --results.
.nightly:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  # A cache is saved only by a job that succeeds, so it holds the last green commit.
  cache:
    key: last-green-$CI_COMMIT_REF_SLUG
    paths: [.last-green]

nightly:
  extends: .nightly
  stage: test
  script:
    - ./test.sh
    - echo "$CI_COMMIT_SHA" >.last-green

bisect:
  extends: .nightly
  stage: .post
  when: on_failure
  timeout: 6h
  cache:
    policy: pull
  script:
    - ci/bisect.sh "$(cat .last-green || true)" --results junit.xml --on-halt continue --max-time 5h -- ./test.sh
  artifacts:
    when: always
    paths: [bisect.md]
