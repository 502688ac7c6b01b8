# Copy this to .github/workflows/lbc.yaml in the repository that holds your manifests.
name: lbc
on: pull_request
permissions:
  contents: read
  pull-requests: write
env:
  LBC_SOURCE: git+YOUR_GIT_URL@YOUR_COMMIT
  MANIFESTS: deploy # a folder of manifests, overlays, charts, or Argo CD or Flux objects
  ROUTE_TESTS: routes.yaml
  FLAGS: --default-target-type=ip # those of your controller that shape what is built
jobs:
  plan:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        # The merge of the pull request, and its first parent: the branch that it goes into.
        with: {fetch-depth: 2, persist-credentials: false}
      - name: Install
        run: pipx install "lbc[plan] @ $LBC_SOURCE"
      - name: Plan
        run: |
          lbc plan --from-git HEAD^ -f "$MANIFESTS" --ignore '*.md' --ignore "$ROUTE_TESTS" $FLAGS \
            -o markdown --fail-on destructive --fail-on exposure > plan.md
      - name: Test the routes
        if: ${{ !cancelled() }}
        run: lbc route --tests "$ROUTE_TESTS" -f "$MANIFESTS" $FLAGS
      - name: Comment
        # A fork's token cannot write.
        if: ${{ !cancelled() && !github.event.pull_request.head.repo.fork }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: gh pr comment "$PULL_REQUEST" --body-file plan.md --edit-last --create-if-none
