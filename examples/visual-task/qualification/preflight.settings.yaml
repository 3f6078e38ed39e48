workers:
  planner:
    phase: planning
    command: [codex, exec, --sandbox, read-only]
  # Chromium does not start in Codex's sandbox while its network is off.
  builder:
    phase: build
    command: [codex, exec, --sandbox, workspace-write, -c, sandbox_workspace_write.network_access=true]
  reviewer:
    phase: validate
    command: [codex, exec, --sandbox, workspace-write, -c, sandbox_workspace_write.network_access=true]
plan: qualification/plan.yaml
# Made up, like the export. Preflight only reads the key and the node from it.
figma: https://www.figma.com/design/MadeUpKey/shop?node-id=1-2
