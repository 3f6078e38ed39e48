from preflight_tui.cli import main

raise SystemExit(main())
