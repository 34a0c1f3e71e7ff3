// Runs the accelerator on each image of input.hex, against a model of AXI4 memory that holds memory.hex.
// It prints each image's cycles and writes output.hex. If there is an expected.hex, it compares with that.
// settings.hex says where the maps lie and how memory behaves. WORD_BYTES, MEMORY_WORDS and OPEN_BURSTS
// are defined above.

module bench;
  localparam BITS = 8 * `WORD_BYTES, BASE = 32'h4000_3000, OPEN = `OPEN_BURSTS, HELD = 256 * OPEN;
  localparam WORD_COST = 65536;  // bandwidth is counted in such parts of a word

  reg clk = 0, rst = 1, start = 0;
  wire busy, error, arvalid, awvalid, wvalid, wlast, rready, bready;
  wire [31:0] araddr, awaddr;
  wire [7:0] arlen, awlen;
  wire [BITS-1:0] wdata;
  reg arready = 0, awready = 0, wready = 0, rvalid = 0, rlast = 0, bvalid = 0;
  reg [BITS-1:0] rdata = 0;

  accelerator accelerator (
      .clk(clk), .rst(rst), .start(start), .base(BASE), .busy(busy), .error(error),
      .m_axi_araddr(araddr), .m_axi_arlen(arlen), .m_axi_arsize(), .m_axi_arburst(), .m_axi_arprot(),
      .m_axi_arvalid(arvalid), .m_axi_arready(arready),
      .m_axi_rdata(rdata), .m_axi_rresp(responses[1:0]), .m_axi_rlast(rlast), .m_axi_rvalid(rvalid), .m_axi_rready(rready),
      .m_axi_awaddr(awaddr), .m_axi_awlen(awlen), .m_axi_awsize(), .m_axi_awburst(), .m_axi_awprot(),
      .m_axi_awvalid(awvalid), .m_axi_awready(awready),
      .m_axi_wdata(wdata), .m_axi_wstrb(), .m_axi_wlast(wlast), .m_axi_wvalid(wvalid), .m_axi_wready(wready),
      .m_axi_bresp(responses[5:4]), .m_axi_bvalid(bvalid), .m_axi_bready(bready)
  );

  reg [31:0] settings[0:11];
  wire [31:0] images = settings[0], input_at = settings[1], input_words = settings[2];
  wire [31:0] output_at = settings[3], output_words = settings[4], memory_words = settings[5];
  wire [31:0] latency = settings[6], bandwidth = settings[7], stalls = settings[8], seed = settings[9];
  wire [31:0] patience = settings[10], responses = settings[11];

  reg [BITS-1:0] memory[0:`MEMORY_WORDS-1];
  reg [63:0] now = 0;
  reg failed = 0;

  task fail(input [8*48-1:0] fault);
    begin
      failed = 1;  // a simulator may go on to the end of the block
      $display("FAIL: %0s, in cycle %0d", fault, now);
      $fatal;
    end
  endtask

  // Memory. Each queue is a ring whose counters only grow. A write takes effect as late as AXI allows:
  // when it is acknowledged.
  reg [31:0] read_at[0:OPEN-1], read_words[0:OPEN-1], write_at[0:OPEN-1], write_words[0:OPEN-1];
  reg [63:0] read_due[0:OPEN-1], write_due[0:OPEN-1];
  reg [BITS-1:0] held[0:HELD-1];
  reg [31:0] reads_asked = 0, reads_done = 0, read_beat = 0, writes_asked = 0, writes_sent = 0, writes_done = 0;
  reg [31:0] write_beat = 0, held_in = 0, held_out = 0, beat;
  reg [63:0] random = 0;
  integer credit = 0;

  function [31:0] word_at(input [31:0] address);
    word_at = (address - BASE) / `WORD_BYTES;
  endfunction

  task check_burst(input [31:0] address, input [7:0] length);
    begin
      if (address % `WORD_BYTES != 0) fail("a burst is not aligned");
      if (address % 4096 + (length + 1) * `WORD_BYTES > 4096) fail("a burst crosses 4 KiB");
      if (address < BASE || word_at(address) + length >= memory_words) fail("a burst lies outside the image");
    end
  endtask

  // What was offered and not taken must be offered again, unchanged.
  reg [40:0] waiting_read = 0, waiting_write = 0;
  reg [BITS+1:0] waiting_beat = 0;
  always @(posedge clk) if (!rst) begin
    if (waiting_read[0] && waiting_read != {araddr, arlen, arvalid}) fail("a read request changed");
    if (waiting_write[0] && waiting_write != {awaddr, awlen, awvalid}) fail("a write request changed");
    if (waiting_beat[0] && waiting_beat != {wdata, wlast, wvalid}) fail("a written word changed");
    if (!rready || !bready) fail("an answer was refused");
    waiting_read <= {araddr, arlen, arvalid && !arready};
    waiting_write <= {awaddr, awlen, awvalid && !awready};
    waiting_beat <= {wdata, wlast, wvalid && !wready};
  end

  always @(posedge clk) if (!rst) begin
    now = now + 1;
    if (arvalid && arready) begin
      check_burst(araddr, arlen);
      read_at[reads_asked%OPEN] = word_at(araddr);
      read_words[reads_asked%OPEN] = arlen + 1;
      read_due[reads_asked%OPEN] = now + latency;
      reads_asked = reads_asked + 1;
    end
    if (awvalid && awready) begin
      check_burst(awaddr, awlen);
      write_at[writes_asked%OPEN] = word_at(awaddr);
      write_words[writes_asked%OPEN] = awlen + 1;
      writes_asked = writes_asked + 1;
    end
    if (wvalid && wready) begin
      held[held_in%HELD] = wdata;
      held_in = held_in + 1;
      write_beat = write_beat + 1;
      credit = credit - WORD_COST;
      if (wlast != (write_beat == write_words[writes_sent%OPEN])) fail("a burst's last word is not marked");
      if (wlast) begin
        write_due[writes_sent%OPEN] = now + latency;
        writes_sent = writes_sent + 1;
        write_beat = 0;
      end
    end

    // Each channel stalls for stalls/256 of the time, in spells of a few cycles.
    if (now % 4 == 0) random = random * 64'd6364136223846793005 + {seed, 1'b1};
    if (credit < WORD_COST) credit = credit + bandwidth;
    arready <= random[63:56] >= stalls && reads_asked - reads_done < OPEN;
    awready <= random[55:48] >= stalls && writes_asked - writes_done < OPEN;
    {wready, rvalid, bvalid} <= 0;
    if (credit >= WORD_COST && random[47:40] >= stalls && writes_sent != writes_asked) begin
      wready <= 1;
    end else if (credit >= WORD_COST && random[39:32] >= stalls && reads_done != reads_asked &&
                 now >= read_due[reads_done%OPEN]) begin
      rvalid <= 1;
      rdata <= memory[read_at[reads_done%OPEN]+read_beat];
      credit = credit - WORD_COST;
      read_beat = (read_beat + 1) % read_words[reads_done%OPEN];
      rlast <= read_beat == 0;
      if (read_beat == 0) reads_done = reads_done + 1;
    end
    if (random[31:24] >= stalls && writes_done != writes_sent && now >= write_due[writes_done%OPEN]) begin
      for (beat = 0; beat < write_words[writes_done%OPEN]; beat = beat + 1)
        memory[write_at[writes_done%OPEN]+beat] = held[(held_out+beat)%HELD];
      held_out = held_out + write_words[writes_done%OPEN];
      writes_done = writes_done + 1;
      bvalid <= 1;
    end
  end

  // The host.
  integer inputs, outputs, expected, image, place, found;
  reg [63:0] began;
  reg [BITS-1:0] word;

  task tick;
    begin
      #1 clk = 1;
      #1 clk = 0;
    end
  endtask

  initial begin
    $readmemh("settings.hex", settings);
    $readmemh("memory.hex", memory, 0, settings[5] - 1);
    inputs = $fopen("input.hex", "r");
    expected = $fopen("expected.hex", "r");
    outputs = $fopen("output.hex", "w");
    repeat (2) tick;
    rst = 0;
    for (image = 0; image < images; image = image + 1) begin
      for (place = 0; place < input_words; place = place + 1) begin
        if ($fscanf(inputs, "%h", word) != 1) fail("input.hex is too short");
        memory[input_at+place] = word;
      end
      began = now;
      start = 1;
      tick;
      start = 0;
      while (busy && (now - began) / 1024 < {32'b0, patience}) tick;
      if (busy) fail("the accelerator hangs");
      if (error) fail("the accelerator reports a bus error");
      if (writes_done != writes_asked) fail("it ended before its writes did");
      $display("cycles %0d", now - began);
      for (place = 0; place < output_words; place = place + 1) begin
        $fwrite(outputs, "%h\n", memory[output_at+place]);
        if (expected != 0) begin
          found = $fscanf(expected, "%h", word);
          if (found != 1 || word !== memory[output_at+place]) fail("the output is not expected.hex");
        end
      end
    end
    $fclose(outputs);
    if (expected != 0 && !failed) $display("PASS");
    $finish;
  end
endmodule
