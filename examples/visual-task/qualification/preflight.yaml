version: 2

checks:
  - id: tests-collect
    phase: planning
    execution: worker
    argv: ["{python}", "{runtime}/autocode_preflight_unittest.py", --named, tests.test_cart]
    recovery: Mend the import that the log names.

  - id: cart-page
    phase: build
    execution: worker
    argv: [node, "{runtime}/autocode_preflight_browser.cjs", qualification/browser/config.json]
    contract: &browser
      kind: browser
      viewport: {width: 480, height: 320, device_scale_factor: 2}
      canvas: {alpha: composite, background: "#ffffff"}
      fonts: [Inter]
      ready: [list-loaded]
    recovery: Run `npm install`, put Chromium on PATH, and give the builder's sandbox the network.

  - id: cart-proof
    phase: build
    execution: runner
    argv: ["{python}", "{runtime}/autocode_preflight_proof.py", --inventory, qualification/proof/inventory.json]
    contract:
      kind: proof
      test_changes_allowed: true
      cases:
        - {id: C1, kind: fail_to_pass, selector: test_cart.Cart.test_c1_an_empty_cart_says_so}
        - {id: C2, kind: preserve, selector: test_cart.Cart.test_c2_items_are_counted}
    recovery: Mend the control that the table marks, then pin it and approve.

  - id: review-page
    phase: validate
    execution: worker
    argv: [node, "{runtime}/autocode_preflight_browser.cjs", qualification/browser/config.json]
    contract: *browser
    recovery: Run `npm install`, put Chromium on PATH, and give the reviewer's sandbox the network.

design:
  manifest: qualification/design/manifest.json
  cases:
    - id: cart.empty
      encoding: mcp-text
      context_parts:
        - qualification/readable/part-0000.txt
        - qualification/readable/part-0001.txt
      assets: [qualification/design/basket.svg]
      fonts: [{family: Inter, path: qualification/fonts/Inter.woff2}]
      canvas: {alpha: composite, background: "#ffffff"}

# Written by `preflight pin`.
inputs:
  - {path: "qualification/browser/config.json", type: "file", mode: "0644", size: 366, sha256: "d87307d2680b37c7968d84d0638830fe23e73a9772335a34db89ed795b87fd7b"}
  - {path: "qualification/browser/fixture.cjs", type: "file", mode: "0644", size: 806, sha256: "8d88fac43e360fa1933f850371599114dcf6edb488dbfabf597960075c646028"}
  - {path: "qualification/browser/page.html", type: "file", mode: "0644", size: 486, sha256: "c82375305cd0597c2f7b4a684e0d04023dfdd5904055cb27189099b5938644e7"}
  - {path: "qualification/proof/baseline/cart.py", type: "file", mode: "0644", size: 60, sha256: "201c3eb256901020050d14c40a70914d1be197e8fedd26aa63afb42221aff8dc"}
  - {path: "qualification/proof/baseline/test_cart.py", type: "file", mode: "0644", size: 287, sha256: "dfc399a4b41f9cf8ecda7070ed94aaa03fffbd754c4b3c288cbf512f5ab88023"}
  - {path: "qualification/proof/broken/cart.py", type: "file", mode: "0644", size: 83, sha256: "2c203ef5c7a85a0d72c70036d44854fe7249bace6063eaec9c274c431bacd920"}
  - {path: "qualification/proof/broken/test_cart.py", type: "file", mode: "0644", size: 287, sha256: "dfc399a4b41f9cf8ecda7070ed94aaa03fffbd754c4b3c288cbf512f5ab88023"}
  - {path: "qualification/proof/inventory.json", type: "file", mode: "0644", size: 286, sha256: "c0a995eae146973c3fd1fa16c857e82e31ae072bd8a8779c96e75176f0d9f33d"}
  - {path: "qualification/proof/reference/cart.py", type: "file", mode: "0644", size: 95, sha256: "228b6ff46fe439468283c3818cff6d5d7d99f6ec713ca4324dbf0af793a00dd0"}
  - {path: "qualification/proof/reference/test_cart.py", type: "file", mode: "0644", size: 287, sha256: "dfc399a4b41f9cf8ecda7070ed94aaa03fffbd754c4b3c288cbf512f5ab88023"}
  - {path: "qualification/design/manifest.json", type: "file", mode: "0644", size: 842, sha256: "c9d971e4711aa94b3f10d39c41c8fa794f4c942fb27e704241bbbd028b5aeba3"}
  - {path: "qualification/readable/part-0000.txt", type: "file", mode: "0644", size: 1586, sha256: "24e55566a382a22e8b5f4078ad1dc84df5905834966cbbc566a9915491835d39"}
  - {path: "qualification/readable/part-0001.txt", type: "file", mode: "0644", size: 544, sha256: "c3be4384cb74b68e2473abff88761175430558d238c19c8b97f0f39f2acdc4f5"}
  - {path: "qualification/design/cart-empty.png", type: "file", mode: "0644", size: 12237, sha256: "a7e1752d193ceedfe5d768027e2e215cbd6597ef57f5a33068e77688dacbff85"}
  - {path: "qualification/design/basket.svg", type: "file", mode: "0644", size: 239, sha256: "2047463092533808b5c3f9d6a80bac4eb8031da951453f684bbced624b70d77b"}
  - {path: "qualification/design/cart-empty.json", type: "file", mode: "0644", size: 2350, sha256: "238a1124ced08455bc02272b52f5af4bd01054abd8409ff47706a9a78eac8c29"}
  - {path: "qualification/fonts/Inter.woff2", type: "file", mode: "0644", size: 23664, sha256: "8909904ab6c872eb994093482a88a28eca2cd95912d7b6fecd72103b0dc07edc"}
